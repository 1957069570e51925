package harness

import (
	. "github.com/onsi/gomega"
	"github.com/operator-framework/api/pkg/manifests"
	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Bundle is a release of the operator, as OLM gets it.
type Bundle struct {
	CSV  *olm.ClusterServiceVersion
	CRDs []*apiextensionsv1.CustomResourceDefinition
}

// ReadBundle reads the project's bundle, and points it at an image that the nodes can find.
func ReadBundle(image string) Bundle {
	read, err := manifests.GetBundleFromDir(InProject("bundle"))
	Expect(err).NotTo(HaveOccurred())
	Expect(read.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs).To(HaveLen(1))
	b := Bundle{CSV: read.CSV, CRDs: read.V1CRDs}
	b.manager().Image = image
	return b
}

// NextSetting is the environment variable that the Next bundle adds to the database container.
const NextSetting = "TZ"

// Next stands in for the following release: a higher version, which renders pods differently.
func (b Bundle) Next() Bundle {
	return b.NextWith("spec: {containers: [{name: db, env: [{name: " + NextSetting + ", value: UTC}]}]}")
}

// NextWith is Next with any POD_DEFAULTS.
func (b Bundle) NextWith(podDefaults string) Bundle {
	b.CSV = b.CSV.DeepCopy()
	version := &b.CSV.Spec.Version
	version.Minor, version.Patch, version.Pre = version.Minor+1, 0, nil
	b.CSV.Spec.Replaces, b.CSV.Name = b.CSV.Name, "holdfast.v"+version.String()
	b.manager().Env = append(b.manager().Env, corev1.EnvVar{Name: "POD_DEFAULTS", Value: podDefaults})
	return b
}

func (b Bundle) deployment() *olm.StrategyDeploymentSpec {
	return &b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0]
}

func (b Bundle) manager() *corev1.Container { return &b.deployment().Spec.Template.Spec.Containers[0] }
