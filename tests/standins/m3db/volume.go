package main

import (
	"encoding/json"
	"hash/crc32"
	"os"
	"sync"
)

type sample struct {
	Series string
	Time   int64
	Value  float64
}

func (s sample) shard(of int) int { return int(crc32.ChecksumIEEE([]byte(s.Series)) % uint32(of)) }

// volume keeps samples in memory and in a file.
type volume struct {
	mu      sync.Mutex
	log     *json.Encoder
	samples map[sample]bool
}

func openVolume(path string) (*volume, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	v := &volume{log: json.NewEncoder(file), samples: map[sample]bool{}}
	for s, decoder := (sample{}), json.NewDecoder(file); decoder.Decode(&s) == nil; {
		v.samples[s] = true
	}
	return v, nil
}

func (v *volume) add(samples ...sample) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, s := range samples {
		if !v.samples[s] {
			if err := v.log.Encode(s); err != nil {
				return err
			}
			v.samples[s] = true
		}
	}
	return nil
}

func (v *volume) find(match func(sample) bool) (found []sample) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for s := range v.samples {
		if match(s) {
			found = append(found, s)
		}
	}
	return found
}
