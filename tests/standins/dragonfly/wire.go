package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
)

// A reply is one of these, or a string, an int, a []string or nil.
type (
	status  string
	failure string
)

const ok status = "OK"

type wire struct {
	net.Conn
	in *bufio.Reader
}

func newWire(socket net.Conn) wire { return wire{socket, bufio.NewReader(socket)} }

func encode(reply any) string {
	switch reply := reply.(type) {
	case status:
		return "+" + string(reply) + "\r\n"
	case failure:
		return "-" + string(reply) + "\r\n"
	case int:
		return fmt.Sprintf(":%d\r\n", reply)
	case string:
		return fmt.Sprintf("$%d\r\n%s\r\n", len(reply), reply)
	case []string:
		var text strings.Builder
		fmt.Fprintf(&text, "*%d\r\n", len(reply))
		for _, item := range reply {
			text.WriteString(encode(item))
		}
		return text.String()
	default:
		return "$-1\r\n"
	}
}

// send leaves it to the next read to notice a broken connection.
func (w wire) send(reply any) { _, _ = io.WriteString(w, encode(reply)) }

// read returns the words of a command or a reply.
func (w wire) read() ([]string, error) {
	line, err := w.in.ReadString('\n')
	if err != nil {
		return nil, err
	}
	kind, rest := line[0], strings.TrimSpace(line[1:])
	size, _ := strconv.Atoi(rest)
	switch kind {
	case '-':
		return nil, errors.New(rest)
	case '$':
		text := make([]byte, max(size, 0)+2)
		_, err := io.ReadFull(w.in, text)
		return []string{string(text[:len(text)-2])}, err
	case '*':
		var words []string
		for range size {
			word, err := w.read()
			if err != nil {
				return nil, err
			}
			words = append(words, word...)
		}
		return words, nil
	default:
		return []string{rest}, nil
	}
}
