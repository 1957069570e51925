package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// shared is what all nodes of one environment have in common.
type shared struct {
	Placement  *placement
	Version    int
	Namespaces map[string]namespace
}

// store keeps that under one key of etcd, through its JSON gateway.
type store struct {
	endpoints []string
	env       string
}

func (s store) read() (state shared, revision string, err error) {
	var reply struct {
		Kvs []struct {
			Value    []byte
			Revision string `json:"mod_revision"`
		}
	}
	state.Namespaces = map[string]namespace{}
	if err := s.call("range", map[string][]byte{"key": []byte(s.env)}, &reply); err != nil || len(reply.Kvs) == 0 {
		return state, "0", err
	}
	err = json.Unmarshal(reply.Kvs[0].Value, &state)
	return state, reply.Kvs[0].Revision, err
}

// update fails if another node has written meanwhile.
func (s store) update(change func(*shared) error) (shared, error) {
	state, revision, err := s.read()
	if err != nil {
		return state, err
	}
	if err := change(&state); err != nil {
		return state, err
	}
	value, err := json.Marshal(state)
	if err != nil {
		return state, err
	}
	type object = map[string]any
	var reply struct{ Succeeded bool }
	err = s.call("txn", object{
		"compare": []object{{"key": []byte(s.env), "target": "MOD", "mod_revision": revision}},
		"success": []object{{"request_put": object{"key": []byte(s.env), "value": value}}},
	}, &reply)
	if err == nil && !reply.Succeeded {
		err = errors.New("key is not at the specified version")
	}
	return state, err
}

func (s store) call(method string, request, reply any) (err error) {
	for _, endpoint := range s.endpoints {
		if err = post(endpoint+"/v3/kv/"+method, request, reply); err == nil {
			break
		}
	}
	return err
}

var client = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
	DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, MaxIdleConnsPerHost: 16,
}}

func post(url string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	response, err := client.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return refusal{fmt.Errorf("%s", bytes.TrimSpace(body)), response.StatusCode}
	}
	return json.Unmarshal(body, reply)
}
