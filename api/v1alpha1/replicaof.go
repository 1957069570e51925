package v1alpha1

// ReplicaOf is a server outside the cluster, whose data the cluster copies and then follows.
type ReplicaOf struct {
	// Host is a DNS name, as the cluster's pods would resolve it, or an IP address.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Host string `json:"host"`

	// Port is that of the server. The default is the engine's usual one.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +optional
	Port int32 `json:"port,omitempty"`

	// Username is the user to log in as. Without it, that is the server's default user.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Username string `json:"username,omitempty"`

	// SecretName names the Secret that holds the server's password. Without it, no password is sent.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	SecretName string `json:"secretName,omitempty"`

	// SecretKey is the key of the password in that Secret. The default is "password".
	// +kubebuilder:validation:MaxLength=253
	// +optional
	SecretKey string `json:"secretKey,omitempty"`

	// TLS is true where the server speaks TLS. Members show it the certificate of spec.tls, and trust the CAs of spec.tls.
	// +optional
	TLS bool `json:"tls,omitempty"`
}
