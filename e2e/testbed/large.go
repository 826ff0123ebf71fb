package testbed

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Joined fills each number below count into a format, and joins the results with commas.
func Joined(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

// Nested returns the JSON of maps that lie within each other, each under a key of some length.
func Nested(depth, keyLength int) string {
	return strings.Repeat(`{"`+strings.Repeat("k", keyLength)+`":`, depth) + "1" + strings.Repeat("}", depth)
}

// OrderJSON is [World.Order] for a spec that is too much for a YAML parser.
func (w *World) OrderJSON(tenant *Tenant, kind, name, spec string) (source Object) {
	w.T.Helper()
	content := &unstructured.Unstructured{}
	Must(w.T, content.UnmarshalJSON(fmt.Appendf(nil,
		`{"apiVersion":"%s/v1","kind":%q,"metadata":{"name":%q,"namespace":"default"},"spec":%s}`, w.Group, kind, name, spec)))
	return tenant.createOnceServed(content)
}
