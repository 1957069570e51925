package controllers

import (
	"testing"

	. "github.com/onsi/gomega"

	"holdfast.dev/holdfast/internal/plan"
)

func TestAPasswordThatACrashingServerPrintsStaysOutOfStatus(t *testing.T) {
	pod := &plan.Pod{Trouble: `>>> 'user default on ">open\"sesame" ~* &*' Syntax error`}
	p := &pass{
		memory:   &memory{secrets: map[string]secret{"auth": {data: map[string]string{"password": `open"sesame`}}, "unread": {}}},
		snapshot: plan.Snapshot{Groups: []plan.Group{{Members: []plan.Member{{}, {Pod: pod}}}}},
	}

	p.hidePasswords()

	NewWithT(t).Expect(pod.Trouble).To(Equal(`>>> 'user default on ">***\"***" ~* &*' Syntax error`))
}
