package testbed

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Client works with YAML on one cluster or workspace, and stops the test on errors.
type Client struct {
	Config  *rest.Config
	Dynamic *dynamic.DynamicClient

	t    T
	http *http.Client
}

// NewClient does no I/O.
func NewClient(t T, config *rest.Config) *Client {
	t.Helper()
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext, config.Timeout = rest.NoWarnings{}, Patience
	httpClient, err := rest.HTTPClientFor(config)
	Must(t, err)
	client, err := dynamic.NewForConfigAndClient(config, httpClient)
	Must(t, err)
	return &Client{Config: config, Dynamic: client, t: t, http: httpClient}
}

func (c *Client) ping(path string) error {
	_, err := fetch(c.t, c.http, c.Config.Host+path)
	return err
}

// fetch returns the body also with an error status.
func fetch(t T, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), errors.Join(err, Unless(response.StatusCode == http.StatusOK, "%s: %s: %s", url, response.Status, body))
}

// Documents splits YAML into objects.
func Documents(t T, text string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	for decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		if Must(t, err); object.Object != nil {
			objects = append(objects, object)
		}
	}
}

// TryCreate creates one object.
func (c *Client) TryCreate(object *unstructured.Unstructured) (Object, error) {
	handle := c.Object(object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName())
	created, err := handle.resource().Create(c.t.Context(), object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if err == nil {
		handle.Name = created.GetName()
	}
	return handle, err
}

// Create creates the objects in some YAML, and returns the last. It waits for their kind to be served.
func (c *Client) Create(format string, arguments ...any) (last Object) {
	c.t.Helper()
	for _, object := range Documents(c.t, expand(format, arguments)) {
		last = c.createOnceServed(object)
	}
	return last
}

func (c *Client) createOnceServed(object *unstructured.Unstructured) (created Object) {
	c.t.Helper()
	Eventually(c.t, func() (err error) {
		created, err = c.TryCreate(object)
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) && !apierrors.IsMethodNotSupported(err) {
			Must(c.t, err)
		}
		return err
	})
	return created
}

// Apply is a server-side apply of the objects in some YAML. It returns the last.
func (c *Client) Apply(text string) (last Object) {
	c.t.Helper()
	for _, object := range Documents(c.t, text) {
		last = c.Object(object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName())
		_, err := last.resource().Apply(c.t.Context(), last.Name, object, metav1.ApplyOptions{FieldManager: "kubectl", Force: true})
		Must(c.t, err)
	}
	return last
}

func expand(format string, arguments []any) string {
	if len(arguments) == 0 {
		return format
	}
	return fmt.Sprintf(format, arguments...)
}

// InstallCRD creates a CRD, and waits until it is established.
func (c *Client) InstallCRD(text string) Object {
	c.t.Helper()
	crd := c.Create("%s", text)
	crd.Await(`status.conditions.#(type=="Established").status`, "True")
	return crd
}

// Object returns a handle, whether or not the object exists.
func (c *Client) Object(apiVersion, kind, namespace, name string) Object {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(apiVersion, kind))
	return Object{client: c, Resource: resource, Namespace: namespace, Name: name}
}

// Secret returns a handle on a Secret.
func (c *Client) Secret(namespace, name string) Object {
	return c.Object("v1", "Secret", namespace, name)
}
