package v1alpha1

// Rack is a part of a ring that may fail as a whole.
type Rack struct {
	// Name is what the database calls the rack. Its StatefulSet is <cluster>-<name>.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Zone keeps the rack's pods on nodes with this topology.kubernetes.io/zone. It cannot change.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$`
	// +optional
	Zone string `json:"zone,omitempty"`
}

// Step is how much of a ring restarts at once.
// +kubebuilder:validation:Enum=Pod;Rack
type Step string

// The steps.
const (
	StepPod  Step = "Pod"
	StepRack Step = "Rack"
)

// CassandraSpec places a cluster, which is one datacenter, in a Cassandra ring.
type CassandraSpec struct {
	// ClusterName is shared by all datacenters of a ring. The default is metadata.name. It cannot change.
	// +kubebuilder:validation:MaxLength=128
	// +optional
	ClusterName string `json:"clusterName,omitempty"`

	// Datacenter is the name that keyspaces use for these members. The default is dc1. It cannot change.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	Datacenter string `json:"datacenter,omitempty"`

	// AdditionalSeeds are hosts in the ring's other datacenters. With any, a new cluster joins their ring and founds none.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=atomic
	// +optional
	AdditionalSeeds []string `json:"additionalSeeds,omitempty"`
}

// M3DBSpec is what an M3DB cluster keeps in etcd, and where that is.
type M3DBSpec struct {
	// EtcdEndpoints are the URLs of the etcd that holds the placement.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	// +listType=atomic
	// +optional
	EtcdEndpoints []string `json:"etcdEndpoints,omitempty"`

	// NumberOfShards is how many parts the series are spread over. The default is 256. It cannot change.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4096
	// +optional
	NumberOfShards int32 `json:"numberOfShards,omitempty"`

	// Namespaces are created where they are missing. Exactly one has no resolution, and takes the samples as they are written.
	// The default is one named default.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=name
	// +optional
	Namespaces []M3DBNamespace `json:"namespaces,omitempty"`
}

// M3DBNamespace is a set of series that are kept equally long.
type M3DBNamespace struct {
	// Name is the namespace's.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Name string `json:"name"`

	// Retention is how long samples are kept, such as 48h or 30d. The default is 48h.
	// +optional
	Retention Duration `json:"retention,omitempty"`

	// BlockSize is the stretch of time that one file covers. The default follows the retention.
	// +optional
	BlockSize Duration `json:"blockSize,omitempty"`

	// Resolution makes this a downsampled copy, with one sample of each series for each such stretch of time.
	// +optional
	Resolution Duration `json:"resolution,omitempty"`
}
