package v1alpha1

import (
	"encoding/json"
	"fmt"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The types here decode from anything that their schema admits, and are parsed later.
// One bad value then stalls its own cluster, and cannot break the list that all clusters arrive in.

// Quantity is a Kubernetes quantity, such as 1Gi, 500m or 0.5.
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type Quantity string

// UnmarshalJSON keeps the text of any JSON value.
func (q *Quantity) UnmarshalJSON(data []byte) error {
	*q = Quantity(textOf(data))
	return nil
}

func textOf(data []byte) (text string) {
	if json.Unmarshal(data, &text) != nil {
		return string(data)
	}
	return text
}

// resource.ParseQuantity takes minutes over an exponent of many digits.
var boundedQuantity = regexp.MustCompile(`^\+?[0-9.]{1,24}([a-zA-Z]{0,2}|[eE][-+]?[0-9]{1,2})$`)

// Parse returns the quantity, or an error that names the field at path.
func (q Quantity) Parse(path *field.Path) (resource.Quantity, error) {
	if boundedQuantity.MatchString(string(q)) {
		if parsed, err := resource.ParseQuantity(string(q)); err == nil {
			return parsed, nil
		}
	}
	return resource.Quantity{}, field.Invalid(path, fmt.Sprintf("%.40s", q), "must be a quantity such as 512Mi, 2Gi or 500m")
}

// Duration is a length of time, such as 90s or 1h30m.
// +kubebuilder:validation:MaxLength=32
type Duration string

// Parse returns the duration, or an error that names the field at path.
func (d Duration) Parse(path *field.Path) (time.Duration, error) {
	parsed, err := time.ParseDuration(string(d))
	if err != nil || parsed <= 0 {
		return 0, field.Invalid(path, string(d), "must be a positive duration such as 90s, 10m or 1h30m")
	}
	return parsed, nil
}

// Arg is the value of a task's option: text, a number or a boolean.
// +kubebuilder:validation:Type=""
// +kubebuilder:pruning:PreserveUnknownFields
type Arg string

// UnmarshalJSON keeps the text of any JSON value.
func (a *Arg) UnmarshalJSON(data []byte) error {
	*a = Arg(textOf(data))
	return nil
}
