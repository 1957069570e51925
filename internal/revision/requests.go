package revision

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// maxUsed bounds how many request values a log remembers.
const maxUsed = 256

// Requests are the values by which a user asks for something once. An empty value asks for nothing.
type Requests struct {
	// Restart is the cluster's restart annotation.
	Restart string
	// RolloutRestart is what `kubectl rollout restart` left on the StatefulSets, a line each.
	RolloutRestart string
	// ApplyHeld is the cluster's apply-held annotation.
	ApplyHeld string
}

func (r Requests) restarts() []string {
	tokens := token("restart", r.Restart)
	for value := range strings.SplitSeq(r.RolloutRestart, "\n") {
		tokens = append(tokens, token("rollout restart", value)...)
	}
	return tokens
}

func (r Requests) applyHeld() []string { return token("apply held", r.ApplyHeld) }

func token(kind, value string) []string {
	if value == "" {
		return nil
	}
	sum := sha256.Sum256([]byte(kind + "\x00" + value))
	return []string{hex.EncodeToString(sum[:8])}
}

func (e *Entry) unused(tokens []string) []string {
	return slices.DeleteFunc(tokens, func(t string) bool { return slices.Contains(e.Used, t) })
}

// use records tokens as used. Past the bound it forgets the oldest, but never one that still stands.
func (e *Entry) use(tokens []string, standing Requests) {
	keep := slices.Concat(standing.restarts(), standing.applyHeld())
	excess := len(e.Used) + len(tokens) - maxUsed
	e.Used = slices.DeleteFunc(slices.Concat(e.Used, tokens), func(t string) bool {
		if excess <= 0 || slices.Contains(keep, t) {
			return false
		}
		excess--
		return true
	})
}
