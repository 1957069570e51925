package harness

import (
	"cmp"
	"crypto/tls"
	"net"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"holdfast.dev/holdfast/api/v1alpha1"
	"holdfast.dev/holdfast/tests/secrets"
)

// PutSecret creates a Secret or replaces all that it holds.
func (ns *Namespace) PutSecret(name string, keys map[string]string) v1alpha1.SecretVersion {
	secret := &corev1.Secret{ObjectMeta: ns.meta(name)}
	Expect(controllerutil.CreateOrUpdate(ns.ctx, ns, secret, func() error {
		secret.Data, secret.StringData = nil, keys
		return nil
	})).Error().NotTo(HaveOccurred())
	return v1alpha1.SecretVersion{Name: name, ResourceVersion: secret.ResourceVersion}
}

// Rotate changes a Secret, and waits as the manual does until every member has taken it.
func (c *Cluster) Rotate(name string, keys map[string]string) {
	version := c.ns.PutSecret(name, keys)
	c.Hurry()
	c.ns.Kubectl("wait", "stc/"+c.Name, "--timeout=3m", `--for=jsonpath={.status.secrets[?(@.name=="`+name+`")].resourceVersion}=`+version.ResourceVersion)
}

// Hurry has the kubelet bring one member its Secrets now.
func (c *Cluster) Hurry() {
	c.ns.Kubectl("annotate", "--overwrite", "pod/"+c.Pods()[0].Name, "refreshed="+rand.String(8))
}

// Served returns the certificate of a member, as PEM.
func (c *Cluster) Served(pod corev1.Pod) (string, error) {
	return secrets.Served(net.JoinHostPort(pod.Status.PodIP, clientPort), c.clientTLS())
}

// clientTLS trusts the CAs that the cluster has now, and expects a certificate for the cluster's name.
func (c *Cluster) clientTLS() *tls.Config {
	spec := c.Get().Spec.TLS
	if spec == nil {
		return nil
	}
	return secrets.ClientConfig(c.Name, string(Fetch(c.ns, cmp.Or(spec.CASecretName, spec.SecretName), &corev1.Secret{}).Data[v1alpha1.CAKey]))
}
