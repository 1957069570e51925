// Command m3db is a stand-in for m3dbnode with its embedded coordinator, for tests where the real server cannot be had.
//
// It imitates the real server's health checks, admin API, shard moves and quorums, quirks included, and keeps the
// placement in a real etcd. It stores one value a second for each series, in one namespace, with no index and no
// repair. It says nothing about the real server's speed or faults.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/pprof"
	"os"
	"os/signal"
	"syscall"
	"time"

	"sigs.k8s.io/yaml"
)

// config is the part of the real server's that matters here.
type config struct {
	DB struct {
		HostID struct{ EnvVarName string }
		Client struct{ ReadConsistencyLevel string }
		Tick   struct{ MinimumInterval string }

		Discovery struct {
			Config struct {
				Service struct {
					Env          string
					EtcdClusters []struct{ Endpoints []string }
				}
			}
		}
	}
}

func main() {
	file := flag.String("f", "/etc/m3dbnode/m3dbnode.yml", "the config file")
	flag.Parse()
	n, err := start(*file)
	if err != nil {
		log.Fatalf("error loading config: %v", err)
	}

	debug := http.NewServeMux()
	debug.HandleFunc("/debug/pprof/cmdline", pprof.Cmdline)
	for port, handler := range map[int]http.Handler{7201: n.coordinatorAPI(), 9000: n.peerAPI(), 9002: n.healthAPI(), 9004: debug} {
		go func() { log.Fatal(http.ListenAndServe(fmt.Sprint(":", port), handler)) }()
	}
	go n.follow()

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	<-stop
}

func start(file string) (*node, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	expanded := os.Expand(string(text), func(name string) string {
		if name == "$" {
			return name
		}
		value, set := os.LookupEnv(name)
		if !set {
			err = fmt.Errorf("default is empty for %q", name)
		}
		return value
	})
	var c config
	if err := errors.Join(err, yaml.Unmarshal([]byte(expanded), &c)); err != nil {
		return nil, err
	}
	id, service := os.Getenv(c.DB.HostID.EnvVarName), c.DB.Discovery.Config.Service
	if id == "" || len(service.EtcdClusters) != 1 {
		return nil, errors.New("the stand-in needs a host id from the environment, and one etcd cluster")
	}
	// The real server's default is ten times this.
	tick, err := time.ParseDuration(cmp.Or(c.DB.Tick.MinimumInterval, "1s"))
	if err != nil {
		return nil, err
	}
	volume, err := openVolume("/var/lib/m3db/samples")
	return &node{
		id: id, store: store{service.EtcdClusters[0].Endpoints, service.Env}, volume: volume,
		readLevel: c.DB.Client.ReadConsistencyLevel, tick: tick,
	}, err
}

// refusal is an error with a status code other than 500.
type refusal struct {
	error
	code int
}

func refuse(code int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), code}
}

// serve answers in JSON, as the coordinator does. It refuses a request with unknown fields.
func serve[Request, Reply any](handle func(*http.Request, Request) (Reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var (
			request Request
			reply   any
			err     error
		)
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if r.Method == http.MethodPost {
			if err = decoder.Decode(&request); err != nil {
				err = refusal{err, http.StatusBadRequest}
			}
		}
		if err == nil {
			reply, err = handle(r, request)
		}
		if err != nil {
			refused := refusal{code: http.StatusInternalServerError}
			errors.As(err, &refused)
			w.WriteHeader(refused.code)
			reply = map[string]string{"status": "error", "error": err.Error()}
		}
		_ = json.NewEncoder(w).Encode(reply) // the caller may have left
	}
}

// none is a request or a reply with nothing in it.
type none struct{}
