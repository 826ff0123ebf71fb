package cluster

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// No tenant's CRD can be trusted to say what was published, so a ConfigMap in the agent's namespace keeps each. The
// next schema is compared with that. It outlives its definition, as tenants' objects do.

const (
	storeLabel           = record.Prefix + "published-crd"
	definitionAnnotation = record.Prefix + "published-resource"
	storeKey             = "crd.json.gz"
)

var configMaps = corev1.SchemeGroupVersion.WithResource("configmaps")

func storeQuery(namespace string) apiserver.Query {
	return apiserver.Query{Resource: configMaps, Namespace: namespace, Labels: storeLabel, MetadataOnly: true}
}

func storeOf(namespace string, resource schema.GroupResource) object.Key {
	return object.Key{Namespace: namespace, Name: "syncvisor." + resource.String()}
}

// store leaves what is there unless it is to be replaced.
func (r *Registry) store(ctx context.Context, o *offer, definition string, replace bool) (err error) {
	key := storeOf(r.Namespace, o.resource.GroupResource())
	annotations := map[string]string{revisionAnnotation: o.revision, definitionAnnotation: definition}
	marks, former := record.Marks{Annotations: annotations}, r.stored.Get(key)
	if former != nil && (!replace || marks.AreOn(former)) {
		return nil
	}

	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(object.Encode(o.crd)) // A buffer takes anything.
	_ = writer.Close()
	data := map[string][]byte{storeKey: packed.Bytes()}

	if former == nil {
		_, err = r.stored.Create(ctx, key, corev1.ConfigMap{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, BinaryData: data,
			ObjectMeta: metav1.ObjectMeta{Name: key.Name, Namespace: key.Namespace,
				Labels: map[string]string{storeLabel: "true"}, Annotations: annotations},
		})
	} else {
		change := former.EditMetadata(marks.Apply)
		change.Operations = append(change.Operations, object.Operation{Op: "add", Path: "/binaryData", Value: data})
		_, err = r.stored.Patch(ctx, former, change)
	}
	if err != nil {
		return fmt.Errorf("keep the schema in the ConfigMap %s: %w", key, err)
	}
	return nil
}

// Load reads the CRD that plain clusters are offered for a resource. It is nil if there is none.
func Load(
	ctx context.Context, service *apiserver.Server, namespace string, resource schema.GroupResource,
) (revision string, crd *object.CRD, _ error) {
	var stored corev1.ConfigMap
	found, err := service.Get(ctx, configMaps, storeOf(namespace, resource))
	if apierrors.IsNotFound(err) {
		return "", nil, nil
	} else if err == nil {
		err = found.Into(&stored)
	}
	var reader *gzip.Reader
	if err == nil {
		reader, err = gzip.NewReader(bytes.NewReader(stored.BinaryData[storeKey]))
	}
	if err == nil {
		err = json.NewDecoder(reader).Decode(&crd)
	}
	if err != nil {
		return "", nil, fmt.Errorf("read the schema in the ConfigMap %s: %w", storeOf(namespace, resource), err)
	}
	return stored.Annotations[revisionAnnotation], crd, nil
}

// Published returns the resources that have been offered to plain clusters, each with its last definition.
func Published(
	ctx context.Context, service *apiserver.Server, namespace string,
) (map[schema.GroupResource]string, error) {
	all, _, err := service.List(ctx, storeQuery(namespace), "ConfigMap")
	published := map[schema.GroupResource]string{}
	for _, stored := range all {
		published[plan.ResourceOf(stored.Annotation(revisionAnnotation))] = stored.Annotation(definitionAnnotation)
	}
	return published, err
}
