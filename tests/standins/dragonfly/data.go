package main

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

func (s *server) get(_ *conn, args []string) any {
	if value, found := s.data[args[0]]; found {
		return value
	}
	return nil
}

func (s *server) set(_ *conn, args []string) any {
	s.data[args[0]] = args[1]
	return ok
}

func (s *server) incr(_ *conn, args []string) any {
	n, _ := strconv.Atoi(s.data[args[0]])
	s.data[args[0]] = strconv.Itoa(n + 1)
	return n + 1
}

// setBit only ever sets one.
func (s *server) setBit(_ *conn, args []string) any {
	n, err := strconv.ParseUint(args[1], 10, 32)
	if err != nil || args[2] != "1" {
		return failure("ERR value is not an integer or out of range")
	}
	bits := []byte(s.data[args[0]])
	bits = append(bits, make([]byte, max(0, int(n/8)+1-len(bits)))...)
	was := bits[n/8] >> (7 - n%8) & 1
	bits[n/8] |= 0x80 >> (n % 8)
	s.data[args[0]] = string(bits)
	return int(was)
}

// A snapshot holds no offset. The stand-in takes none on a schedule.
func (s *server) snapshot() string {
	return filepath.Join(s.flags["dir"], s.flags["dbfilename"]+".stand-in")
}

func (s *server) save() error {
	if s.flags["dbfilename"] == "" {
		return nil
	}
	var file bytes.Buffer
	must(gob.NewEncoder(&file).Encode(s.data))
	if err := os.WriteFile(s.snapshot()+".tmp", file.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(s.snapshot()+".tmp", s.snapshot())
}

func (s *server) load() error {
	file, err := os.ReadFile(s.snapshot())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(file)).Decode(&s.data)
}
