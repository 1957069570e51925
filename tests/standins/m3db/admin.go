package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// namespace holds its options as the real server gives them back.
type namespace map[string]json.RawMessage

const stagingReady = `{"status":"READY"}`

func (ns namespace) ready() bool { return string(ns["stagingState"]) == stagingReady }

type placementReply struct {
	Placement *placement `json:"placement"`
	Version   int        `json:"version"`
}

type registryReply struct {
	Registry struct {
		Namespaces map[string]namespace `json:"namespaces"`
	} `json:"registry"`
}

func (n *node) handleAdmin(mux *http.ServeMux) {
	for pattern, handler := range map[string]http.Handler{
		"GET /placement":          serve(n.getPlacement),
		"POST /placement/init":    serve(n.initPlacement),
		"POST /placement/set":     serve(n.setPlacement),
		"POST /placement":         serve(n.addInstance),
		"DELETE /placement/{id}":  serve(n.removeInstance),
		"POST /placement/replace": serve(n.replaceInstance),
		"GET /namespace":          serve(n.getNamespaces),
		"POST /namespace":         serve(n.addNamespace),
		"POST /namespace/ready":   serve(n.readyNamespace),
	} {
		mux.Handle(strings.Replace(pattern, " ", " /api/v1/services/m3db", 1), handler)
	}
}

// latest falls back to what was last read, after a long wait, while etcd is down.
func (n *node) latest() shared {
	if state, _, err := n.store.read(); err == nil {
		return state
	}
	return n.seen()
}

func (n *node) getPlacement(*http.Request, none) (placementReply, error) {
	state := n.latest()
	if state.Placement == nil {
		return placementReply{}, refuse(http.StatusNotFound, "placement does not exist")
	}
	return placementReply{state.Placement, state.Version}, nil
}

func (n *node) writePlacement(change func(*shared) error) (placementReply, error) {
	state, err := n.store.update(func(state *shared) error {
		state.Version++
		return change(state)
	})
	return placementReply{state.Placement, state.Version}, err
}

func (n *node) changePlacement(change func(*placement) error) (placementReply, error) {
	return n.writePlacement(func(state *shared) error {
		if state.Placement == nil {
			return errors.New("key not found")
		}
		if err := state.Placement.atRest(); err != nil {
			return err
		}
		return change(state.Placement)
	})
}

func (n *node) initPlacement(_ *http.Request, request struct {
	NumShards, ReplicationFactor int
	Instances                    []*instance
}) (placementReply, error) {
	return n.writePlacement(func(state *shared) (err error) {
		if state.Placement != nil {
			return refuse(http.StatusConflict, "key already has a value")
		}
		state.Placement, err = newPlacement(request.NumShards, request.ReplicationFactor, request.Instances)
		return err
	})
}

func (n *node) setPlacement(_ *http.Request, request struct {
	Placement *placement
	Confirm   bool
}) (placementReply, error) {
	if !request.Confirm {
		return placementReply{Placement: request.Placement}, nil
	}
	return n.writePlacement(func(state *shared) error {
		state.Placement = request.Placement
		return nil
	})
}

func (n *node) addInstance(_ *http.Request, request struct{ Instances [1]instance }) (placementReply, error) {
	return n.changePlacement(func(p *placement) error { return p.add(&request.Instances[0]) })
}

func (n *node) removeInstance(r *http.Request, _ none) (placementReply, error) {
	return n.changePlacement(func(p *placement) error { return p.remove(r.PathValue("id"), nil) })
}

func (n *node) replaceInstance(_ *http.Request, request struct {
	LeavingInstanceIDs [1]string
	Candidates         [1]instance
}) (placementReply, error) {
	return n.changePlacement(func(p *placement) error { return p.remove(request.LeavingInstanceIDs[0], &request.Candidates[0]) })
}

func (n *node) getNamespaces(*http.Request, none) (reply registryReply, _ error) {
	reply.Registry.Namespaces = n.latest().Namespaces
	return reply, nil
}

func (n *node) addNamespace(_ *http.Request, request struct {
	Name    string
	Options namespace
}) (reply registryReply, err error) {
	options := request.Options
	options["stagingState"] = json.RawMessage(`{"status":"UNKNOWN"}`)
	if options["retentionOptions"], err = inNanos(options["retentionOptions"]); err != nil {
		return reply, refusal{err, http.StatusBadRequest}
	}
	state, err := n.store.update(func(state *shared) error {
		if state.Namespaces[request.Name] != nil {
			return refuse(http.StatusConflict, "namespace with the same ID already exists")
		}
		state.Namespaces[request.Name] = options
		return nil
	})
	reply.Registry.Namespaces = state.Namespaces
	return reply, err
}

// inNanos turns each …Duration of an object into …Nanos.
func inNanos(object json.RawMessage) (json.RawMessage, error) {
	var given map[string]any
	if err := json.Unmarshal(object, &given); err != nil {
		return nil, err
	}
	stored := map[string]any{}
	for key, value := range given {
		if name, isDuration := strings.CutSuffix(key, "Duration"); isDuration {
			text, _ := value.(string)
			duration, err := time.ParseDuration(text)
			if err != nil {
				return nil, err
			}
			key, value = name+"Nanos", strconv.FormatInt(duration.Nanoseconds(), 10)
		}
		stored[key] = value
	}
	return json.Marshal(stored)
}

func (n *node) readyNamespace(_ *http.Request, request struct{ Name string }) (map[string]bool, error) {
	if _, err := n.query("", majority); err != nil {
		return nil, err
	}
	_, err := n.store.update(func(state *shared) error {
		if state.Namespaces[request.Name] == nil {
			return refuse(http.StatusBadRequest, "namespace %s not found", request.Name)
		}
		state.Namespaces[request.Name]["stagingState"] = json.RawMessage(stagingReady)
		return nil
	})
	return map[string]bool{"ready": true}, err
}
