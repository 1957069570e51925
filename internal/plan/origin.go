package plan

import (
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/internal/engine"
)

var originPath = field.NewPath("spec", "replicaOf")

// checkOrigin checks spec.replicaOf. Where the log is lost, it is left to the topology to keep an origin from the cluster's own data.
func (p *planner) checkOrigin(spec *v1alpha1.StatefulClusterSpec) error {
	switch origin := spec.ReplicaOf; {
	case origin == nil:
		return nil
	case spec.Shards > 0:
		return field.Forbidden(originPath, "cannot be set together with spec.shards, since a server in cluster mode follows only members of its own cluster")
	case !p.Imports:
		return field.Forbidden(originPath, "is not supported for "+string(spec.Engine))
	case origin.SecretName == "" && origin.Username+origin.SecretKey != "":
		return field.Required(originPath.Child("secretName"), "holds the password that username and secretKey go with")
	case origin.TLS && spec.TLS == nil:
		return field.Forbidden(originPath.Child("tls"), "needs spec.tls: a server uses one certificate and one set of CAs for all its connections")
	case p.head != nil && p.head.Spec.ReplicaOf == nil && !p.health.Copying && (p.completed != nil || p.members.any((*member).hasLed)):
		return field.Forbidden(originPath, "cannot be added to a cluster that has been writable, since a copy would wipe its data; to move in, create a new cluster with it")
	default:
		return checkHost(origin.Host)
	}
}

func checkHost(host string) error {
	address, err := netip.ParseAddr(host)
	switch path := originPath.Child("host"); {
	case err == nil && (!engine.MayBeOrigin(address) || address.Zone() != ""):
		return field.Invalid(path, host, "is no address of a database")
	case err != nil && len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(host, ".")))) > 0:
		// A URL may have been pasted here, with its password.
		return field.Invalid(path, field.OmitValueType{}, "must be a DNS name or an IP address, with no scheme, port or password")
	default:
		return nil
	}
}

// lone reports whether the pods of a group of that size may start serving unasked.
func (p *planner) lone(size int) bool { return size == 1 && !p.health.Copying }

// unavailable says why clients cannot write, unless the spec asks for that.
func (p *planner) unavailable() *engine.Wait {
	if p.following() {
		return nil
	}
	return p.health.Unavailable
}

// following reports whether the cluster has caught up with its origin.
func (p *planner) following() bool {
	return p.health.Unavailable != nil && p.health.Unavailable.Reason == engine.Following
}
