package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// user may run any command once it has logged in.
type user struct {
	on, nopass bool
	digests    map[string]bool
}

func digest(password string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(password))) }

func (u *user) accepts(password string) bool {
	return u != nil && u.on && (u.nopass || u.digests[digest(password)])
}

// loadUsers goes on without a file that it cannot read.
func (s *server) loadUsers() {
	s.users = map[string]*user{}
	text, _ := os.ReadFile(s.flags["aclfile"])
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		if len(words) < 4 || words[0] != "user" || s.setUser(words[1], words[2:]) != ok {
			clear(s.users)
			break
		}
	}
	if s.users["default"] == nil {
		rule := "nopass"
		if len(s.users) == 0 && s.flags["requirepass"] != "" {
			rule = ">" + s.flags["requirepass"]
		}
		s.setUser("default", []string{"on", rule})
	}
}

// setUser leaves the connections of a user that is switched off, and closes them when its channels are reset.
func (s *server) setUser(name string, rules []string) any {
	if s.users[name] == nil {
		s.users[name] = &user{digests: map[string]bool{}}
	}
	u := s.users[name]
	for _, rule := range rules {
		switch rule {
		case "on", "off":
			u.on = rule == "on"
		case "nopass":
			u.nopass = true
		case "resetpass":
			clear(u.digests)
		case "resetchannels":
			for c := range s.conns {
				if c.user == name && !c.admin {
					_ = c.Close()
				}
			}
		case "allchannels", "&*", "~*", "+@all", "-@all":
		default:
			if password, found := strings.CutPrefix(rule, ">"); found {
				rule = "#" + digest(password)
			}
			if !strings.HasPrefix(rule, "#") {
				return failure("ERR Unrecognized parameter " + rule)
			}
			u.nopass, u.digests[rule[1:]] = false, true
		}
	}
	return ok
}

func (s *server) acl(_ *conn, args []string) any {
	if strings.EqualFold(args[0], "SETUSER") && len(args) > 1 {
		return s.setUser(args[1], args[2:])
	}
	var list []string
	for name, u := range s.users {
		words := []string{"user", name, map[bool]string{true: "on", false: "off"}[u.on]}
		if u.nopass {
			words = append(words, "nopass")
		}
		for digest := range u.digests {
			words = append(words, fmt.Sprintf("#%.15s", digest))
		}
		list = append(list, strings.Join(words, " ")+" ~* &* +@all $all")
	}
	return list
}

func (s *server) auth(c *conn, args []string) any {
	name, password := "default", args[0]
	if len(args) > 1 && !c.admin {
		name, password = args[0], args[1]
	}
	if c.admin && password != s.flags["requirepass"] || !c.admin && !s.users[name].accepts(password) {
		return failure("WRONGPASS invalid username-password pair or user is disabled.")
	}
	c.user, c.loggedIn = name, true
	return ok
}
