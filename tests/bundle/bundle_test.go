// Package bundle_test checks what Holdfast ships: the bundle, the catalog and the command that cuts a release.
package bundle_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/validation"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"holdfast.dev/holdfast/internal/engine"
)

const root = "../.."

func committedBundle(g Gomega) *manifests.Bundle {
	bundle, err := manifests.GetBundleFromDir(root + "/bundle")
	g.Expect(err).NotTo(HaveOccurred())
	return bundle
}

// operator-sdk exits with 0 on a warning, so `make bundle` alone would let one through.
func TestOperatorHubHasNothingToWarnAbout(t *testing.T) {
	g := NewWithT(t)
	validators := validation.DefaultBundleValidators.WithValidators(
		validation.OperatorHubV2Validator,
		validation.StandardCapabilitiesValidator,
		validation.StandardCategoriesValidator,
		validation.AlphaDeprecatedAPIsValidator,
		validation.GoodPracticesValidator,
	)

	for _, result := range validators.Validate(committedBundle(g).ObjectsToValidate()...) {
		g.Expect(result.Errors).To(BeEmpty())
		g.Expect(result.Warnings).To(BeEmpty())
	}
}

// OLM cannot upgrade a Deployment whose selector changed, and held NetworkPolicies go on selecting these labels.
func TestTheOperatorKeepsItsNameAndLabels(t *testing.T) {
	g := NewWithT(t)
	deployments := committedBundle(g).CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs

	g.Expect(deployments).To(HaveExactElements(HaveField("Name", "holdfast-operator")))
	g.Expect(deployments[0].Spec.Selector.MatchLabels).To(Equal(engine.OperatorLabels()))
	g.Expect(deployments[0].Spec.Template.Labels).To(Equal(engine.OperatorLabels()))
}

func TestTheOperatorCannotListSecretsOrWriteASpec(t *testing.T) {
	g := NewWithT(t)
	strategy := committedBundle(g).CSV.Spec.InstallStrategy.StrategySpec
	g.Expect(strategy.ClusterPermissions).To(BeEmpty())
	g.Expect(strategy.Permissions).To(HaveLen(1))

	verbs := map[string][]string{}
	for _, rule := range strategy.Permissions[0].Rules {
		g.Expect(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs)).NotTo(ContainElement("*"))
		for _, resource := range rule.Resources {
			verbs[resource] = append(verbs[resource], rule.Verbs...)
		}
	}
	g.Expect(verbs["secrets"]).NotTo(ContainElement(BeElementOf("list", "watch")))
	g.Expect(verbs["statefulclusters"]).To(ConsistOf("get", "list", "watch"))
}

// The descriptors are written by hand, in config/manifests/bases.
func TestDescriptorsFollowTheSchema(t *testing.T) {
	g := NewWithT(t)
	bundle := committedBundle(g)
	schemas := map[string]apiextensionsv1.JSONSchemaProps{}
	for _, crd := range bundle.V1CRDs {
		schemas[crd.Name] = *crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	}

	for _, owned := range bundle.CSV.Spec.CustomResourceDefinitions.Owned {
		spec, status := schemas[owned.Name].Properties["spec"], schemas[owned.Name].Properties["status"]
		var described []string
		for _, descriptor := range owned.SpecDescriptors {
			described = append(described, descriptor.Path)
			g.Expect(has(spec, descriptor.Path)).To(BeTrue(), "%s has no spec.%s", owned.Kind, descriptor.Path)
		}
		for _, descriptor := range owned.StatusDescriptors {
			g.Expect(has(status, descriptor.Path)).To(BeTrue(), "%s has no status.%s", owned.Kind, descriptor.Path)
		}
		g.Expect(described).To(ContainElements(slices.Collect(maps.Keys(spec.Properties))), "each spec field needs a descriptor")
	}
}

func has(schema apiextensionsv1.JSONSchemaProps, path string) bool {
	name, rest, nested := strings.Cut(path, ".")
	field, found := schema.Properties[name]
	return found && (!nested || has(field, rest))
}
