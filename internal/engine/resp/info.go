package resp

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"holdfast.dev/holdfast/internal/engine"
)

// Info holds the fields of a reply to INFO.
type Info map[string]string

// ParseInfo reads a reply to INFO.
func ParseInfo(text string) Info { return split(text, "\r\n", ":") }

// Record reads a field such as "ip=10.0.0.1,port=6379".
func (i Info) Record(name string) Info { return split(i[name], ",", "=") }

func split(text, between, within string) Info {
	fields := make(Info, strings.Count(text, between)+1)
	for field := range strings.SplitSeq(text, between) {
		if name, value, found := strings.Cut(field, within); found {
			fields[name] = value
		}
	}
	return fields
}

// Number is 0 for a field that is absent, as servers leave out what does not apply.
func (i Info) Number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}

// Keys counts those of all databases.
func (i Info) Keys() (keys int64) {
	for name := range i {
		if strings.HasPrefix(name, "db") {
			keys += i.Record(name).Number("keys")
		}
	}
	return keys
}

// Followers returns the members that a primary streams its writes to.
func (i Info) Followers(at engine.Endpoints) []engine.ID {
	var followers []engine.ID
	for n := 0; i["slave"+strconv.Itoa(n)] != ""; n++ {
		replica := i.Record("slave" + strconv.Itoa(n))
		if id := MemberAt(at, replica["ip"], replica["port"]); id != "" && replica["state"] == "online" {
			followers = append(followers, id)
		}
	}
	return followers
}

// MemberAt returns the member with that address, if there is one.
func MemberAt(at engine.Endpoints, host, port string) engine.ID {
	address, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	for id, endpoint := range at.Members {
		if err == nil && endpoint.Address == address {
			return id
		}
	}
	return ""
}
