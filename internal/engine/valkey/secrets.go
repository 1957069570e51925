package valkey

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

// reportUser is switched off. In it, scripts/follow.sh leaves what it last read as the password, and the outcome as a key pattern.
const reportUser = operatorUser + "-secrets"

// faults put the outcomes of scripts/follow.sh into words.
var faults = map[string]string{
	"empty":      "it is empty",
	"absent":     "it is missing",
	"malformed":  `it does not begin with "user" and a name`,
	"reserved":   `the user "default" and names that begin with "` + operatorUser + `" belong to the operator`,
	"repeated":   "an earlier line has the same user",
	"invalid":    "the server does not accept its rules",
	"unusable":   "the server cannot load the certificate, its key or the CA",
	"unverified": "the certificate is not valid now, or does not lead to a root in " + v1alpha1.CAKey,
}

// tlsSettings keep the port's number. The files are named by scripts/start.sh.
func tlsSettings() map[string][]string {
	return map[string][]string{
		"port":             {"0"},
		"tls-port":         {strconv.Itoa(Port)},
		"tls-replication":  {"yes"},
		"tls-cluster":      {"yes"},
		"tls-auth-clients": {"no"},
	}
}

func (c *conn) uptake(ctx context.Context, mounted engine.Mounted) (engine.Uptake, error) {
	reply, err := c.Client.Do(ctx, "ACL", "GETUSER", reportUser).Slice()
	if errors.Is(err, redis.Nil) {
		return engine.Uptake{}, nil
	} else if err != nil {
		return engine.Uptake{}, err
	}
	uptake := engine.Uptake{Known: true}
	for pair := range slices.Chunk(reply, 2) {
		switch value := pair[len(pair)-1]; pair[0] {
		case "passwords":
			digests, _ := value.([]any)
			uptake.Behind = len(digests) != 1 || digests[0] != digest(mounted)
		case "keys":
			outcome, _ := value.(string)
			uptake.Refused, uptake.Why = readOutcome(outcome)
		}
	}
	return uptake, nil
}

func digest(mounted engine.Mounted) string {
	sum := sha256.New()
	for i, key := range []string{
		v1alpha1.PasswordKey, v1alpha1.PreviousPasswordKey, v1alpha1.UsersKey, v1alpha1.CertificateKey, v1alpha1.PrivateKeyKey, v1alpha1.CAKey,
	} {
		if i > 0 {
			fmt.Fprint(sum, ">") // the server takes the first for the mark of a password
		}
		fmt.Fprintln(sum, mounted[key])
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// readOutcome reads "~key:fault" or "~key:fault:line".
func readOutcome(outcome string) (key, why string) {
	key, rest, _ := strings.Cut(strings.TrimPrefix(outcome, "~"), ":")
	fault, line, _ := strings.Cut(rest, ":")
	if faults[fault] == "" {
		return "", ""
	}
	if number, err := strconv.Atoi(line); err == nil {
		return key, fmt.Sprintf("line %d: %s", number, faults[fault])
	}
	return key, faults[fault]
}
