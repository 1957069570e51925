package main

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
)

// exitCode follows kubectl diff: 1 is a difference, and all above it is trouble.
// As an error, it ends a command that has already said all there is to say.
type exitCode int

const (
	exitOK          exitCode = 0
	exitDiffers     exitCode = 1
	exitError       exitCode = 2
	exitCannotTell  exitCode = 3
	exitFailed      exitCode = 4
	exitTimedOut    exitCode = 5
	exitInterrupted exitCode = 130
)

const exitCodes = `Exit codes:
  0  done, or nothing is held, or nothing would change
  1  diff: changes are held; plan: something would change
  2  an error, such as a wrong name or a missing permission
  3  plan: it cannot tell, as its version or defaults are not the operator's
  4  plan: the operator would refuse the spec; --wait: the task or rollout failed
  5  --wait: the timeout ran out`

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

// exit is an error with a code other than exitError.
type exit struct {
	error
	code exitCode
}

func (e exit) Unwrap() error { return e.error }

// hint adds a line that says what to do.
func hint(err error, format string, args ...any) error {
	return fmt.Errorf("%w\n%s", err, fmt.Sprintf(format, args...))
}

// report prints the error that ended a command, and returns its exit code.
func (c console) report(err error) exitCode {
	if err == nil {
		return exitOK
	}
	if code, said := errors.AsType[exitCode](err); said {
		return code
	}
	first, rest, _ := strings.Cut(strings.TrimSpace(err.Error()), "\n")
	c.err.say(red, "error: %s", first)
	for line := range strings.Lines(rest) {
		c.err.say(plain, "%s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  "))
	}
	if e, coded := errors.AsType[exit](err); coded {
		return e.code
	}
	return exitError
}

// explain puts an error from Kubernetes in the user's terms.
func explain(err error) error {
	switch failed, unreachable := errors.AsType[*url.Error](err); {
	case meta.IsNoMatchError(err):
		return hint(errors.New("this Kubernetes does not serve Holdfast's resources"), "Check the context, or install or upgrade Holdfast there.")
	case apierrors.IsUnauthorized(err):
		return hint(errors.New("the API server does not accept your credentials"), "Log in again, or check the context.")
	case lacksPermission(err):
		return hint(err, "Ask an administrator for that permission. To see those that you have: kubectl auth can-i --list")
	case apierrors.IsInvalid(err):
		return invalid(err)
	case unreachable:
		return fmt.Errorf("no answer from the API server: %w", failed)
	}
	return err
}

// invalid gives each cause a line, and drops the API server's remark on the rules that it then skipped.
func invalid(err error) error {
	var causes []string
	if status, is := errors.AsType[*apierrors.StatusError](err); is && status.ErrStatus.Details != nil {
		for _, cause := range status.ErrStatus.Details.Causes {
			if cause.Field != "" && !strings.Contains(cause.Message, "rules were not checked") {
				causes = append(causes, strings.TrimPrefix(cause.Field+": ", "<nil>: ")+cause.Message)
			}
		}
	}
	if len(causes) == 0 {
		return err
	}
	return errors.New(strings.Join(causes, "\n"))
}

// lacksPermission tells RBAC's refusal from that of an admission policy or a quota.
func lacksPermission(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ")
}
