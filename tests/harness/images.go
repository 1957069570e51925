package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"

	. "github.com/onsi/gomega"
)

// The database images. In the lab they hold the real servers, laid out as the stock images are.
const (
	ValkeyImage = "valkey/valkey:9.1"
	// OtherValkeyImage is the same server under another name, for a change of image.
	OtherValkeyImage = "valkey/valkey:9.1.0"
	RedisImage       = "redis:8.8"
	// OldRedisImage cannot read what RedisImage writes.
	OldRedisImage = "redis:7.2"
	// DragonflyImage holds a stand-in, unless the variable DRAGONFLY names the real program.
	DragonflyImage = "docker.dragonflydb.io/dragonflydb/dragonfly:v1.40.1"
)

// LoadImages gives the lab the database images and one of bin/manager, whose name it returns.
func (k *Kube) LoadImages() string {
	images, manager := InProject("tests/lab/images"), InProject("bin/manager")
	program, err := os.ReadFile(manager)
	Expect(err).NotTo(HaveOccurred(), "`make build` makes bin/manager")
	// Nodes keep what they have pulled, so each build needs a name of its own.
	operator := fmt.Sprintf("lab.local/holdfast:%.6x", sha256.Sum256(program))
	output(exec.CommandContext(k.ctx, images, "operator", operator, manager))
	output(exec.CommandContext(k.ctx, images, "databases"))
	return operator
}
