package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/apiserver"
	"github.com/syncvisor/syncvisor/syncer/internal/command/manifest"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/plan"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/cluster"
	"github.com/syncvisor/syncvisor/syncer/internal/tenancy/kcp"
)

var errNoDefinition = errors.New("there is no PublishedResource")

// compiler compiles definitions from files, against CRDs from files or else the cluster.
type compiler struct {
	service service

	crdFiles []string
	crds     catalogue
	// registrations are the TenantClusters that have been read.
	registrations []manifest.Document
	// live are the definitions that the files are edits of, if that is known.
	live []*definition
}

func (c *compiler) register(command *cobra.Command) {
	c.service.register(command)
	command.Flags().StringArrayVar(&c.crdFiles, "crd", nil,
		"file or folder with the CRDs to check against, instead of a cluster; repeatable")
}

// read returns the definitions in some files, and takes note of the CRDs in them and in --crd.
func (c *compiler) read(command *cobra.Command, files []string) (found []manifest.Document, err error) {
	for _, file := range files {
		documents, readErr := manifest.Read(file, command.InOrStdin())
		err = errors.Join(err, readErr, c.crds.add(documents, ""))
		for _, document := range documents {
			kind := document.GroupVersionKind()
			if kind.Group == v1alpha1.GroupVersion.Group && kind.Kind == "TenantCluster" {
				c.registrations = append(c.registrations, document)
			} else if kind.Group == v1alpha1.GroupVersion.Group || kind.Kind == "PublishedResource" {
				found = append(found, document)
			}
		}
	}
	for _, path := range c.crdFiles {
		err = errors.Join(err, c.crds.read(command, path))
	}
	if err == nil && len(found) == 0 && (len(c.registrations) == 0 || command.Name() != "validate") {
		err = fmt.Errorf("%w in %s", errNoDefinition, strings.Join(files, ", "))
	}
	return found, err
}

func (c *compiler) describe(ctx context.Context, kind schema.GroupKind) (*object.CRD, error) {
	if source, err := c.crds.find(kind); source != nil || err != nil {
		return source, err
	}
	if len(c.crdFiles) > 0 {
		return nil, apiserver.ErrNoKind
	}
	if err := c.service.connect(); errors.Is(err, errNoCluster) {
		return nil, fmt.Errorf("set --crd to a path with the CRD of %s, or --kubeconfig for a cluster that has it", kind)
	} else if err != nil {
		return nil, err
	}
	return c.service.Describe(ctx, kind)
}

type compiled struct {
	definition *definition
	source     *object.CRD
	// plan is nil if there are faults.
	plan   *plan.Plan
	faults field.ErrorList
}

func (c *compiler) compile(ctx context.Context, document manifest.Document) (result compiled, err error) {
	fault := func(detail string, path ...string) {
		result.faults = append(result.faults, field.Invalid(field.NewPath(path[0], path[1:]...), nil, detail))
	}
	if document.GroupVersionKind() != v1alpha1.GroupVersion.WithKind("PublishedResource") {
		fault("a definition is a PublishedResource of "+v1alpha1.GroupVersion.String(), "kind")
		return result, nil
	}
	result.faults, result.definition = document.AdmitDefinition(), &definition{}
	if err := document.Into(result.definition); err != nil {
		fault(err.Error(), "metadata")
		return result, nil
	}

	if live := definitionNamed(c.live, result.definition.Name); live != nil { // A spec that has run is judged leniently.
		result.definition.ObjectMeta, result.definition.Status = live.ObjectMeta, live.Status
	}
	if kind := plan.KindOf(&result.definition.Spec); kind.Kind != "" {
		result.source, err = c.describe(ctx, kind)
		if errors.Is(err, apiserver.ErrNoKind) {
			fault(fmt.Sprintf("there is no CRD for the kind %s", kind), "spec", "resource")
		} else if err != nil {
			return result, err
		}
	}
	p, faults := plan.Compile(result.definition, result.source, kcp.OwnsKey)
	refused := slices.Clone(result.faults)
	for _, found := range faults { // What follows from a field that was refused is not news.
		if !slices.ContainsFunc(refused, func(earlier *field.Error) bool { return earlier.Field == found.Field }) {
			result.faults = append(result.faults, found)
		}
	}
	if len(result.faults) == 0 && p != nil {
		result.faults = checkSeeds(ctx, p.Namespaces.Seeds)
	}
	if len(result.faults) == 0 {
		result.plan = p
	}
	return result, nil
}

const sampleTenant = "1a2b3c4d5e6f7g8h"

func checkSeeds(ctx context.Context, seeds []plan.Seed) (faults field.ErrorList) {
	for _, seed := range seeds {
		content, err := seed.Render(ctx, plan.TenantNames{ClusterName: sampleTenant, ClusterPath: "root:tenant"}, "sample")
		if err == nil { // Otherwise it may need a real tenant's name.
			err = manifest.CheckBuiltIn(content)
			if err != nil {
				faults = append(faults, field.Invalid(seed.At, nil, err.Error()))
			}
		}
	}
	return faults
}

type finding struct {
	At       string `json:"at"`
	Severity string `json:"severity"`
	Field    string `json:"field"`
	Message  string `json:"message"`
}

func (f finding) String() string {
	return fmt.Sprintf("%s: %s: %s: %s", f.At, f.Severity, f.Field, f.Message)
}

const (
	severityError   = "error"
	severityWarning = "warning"
	severityNote    = "note"
)

func findingsOf(document manifest.Document, result compiled) (findings []finding) {
	add := func(severity, path, message string) {
		findings = append(findings, finding{document.At(path), severity, path, message})
	}
	for _, fault := range result.faults {
		if fault.Type == plan.Doubt {
			add(severityWarning, fault.Field, fault.Detail)
		} else {
			add(severityError, fault.Field, fault.Detail)
		}
	}
	if result.plan == nil {
		return findings
	}
	remark := func(severity string, remarks []string) {
		for _, text := range remarks {
			path, message, _ := strings.Cut(text, ": ")
			add(severity, path, message)
		}
	}
	remark(severityWarning, result.plan.Warnings)
	remark(severityNote, result.plan.Notes)
	return findings
}

func countErrors(findings []finding) int {
	return len(slices.DeleteFunc(slices.Clone(findings), func(f finding) bool { return f.Severity != severityError }))
}

func newValidate() *cobra.Command {
	var (
		c      compiler
		output format
	)
	command := &cobra.Command{
		Use:     "validate FILE...",
		Short:   "Check definitions as the API server and the agent would",
		Example: "  syncvisor validate publishedresource.yaml --crd crd.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, files []string) error {
			documents, readErr := c.read(command, files)
			if readErr != nil && len(c.crdFiles) > 0 && len(c.crds) == 0 { // Every definition would seem to lack its kind.
				return readErr
			}
			findings, err := c.validate(command.Context(), documents)
			if err != nil {
				return errors.Join(readErr, err)
			}
			faults := countErrors(findings)
			err = output.print(command, findings, func(w io.Writer) {
				for _, found := range findings {
					row(w, found)
				}
				if faults == 0 && readErr == nil && len(c.registrations) > 0 {
					row(w, fmt.Sprintf("TenantClusters that are valid: %d.", len(c.registrations)))
				}
				if faults == 0 && readErr == nil && len(documents) > 0 {
					row(w, fmt.Sprintf("Definitions that are valid: %d.", len(documents)))
				}
			})
			if faults > 0 {
				err = errors.Join(err, fmt.Errorf("faults found: %d", faults))
			}
			return errors.Join(readErr, err)
		},
	}
	c.register(command)
	output.register(command)
	return command
}

func (c *compiler) validate(ctx context.Context, documents []manifest.Document) ([]finding, error) {
	findings, earlier := []finding{}, []plan.Contender{}
	for _, document := range c.registrations {
		findings = append(findings, checkRegistration(ctx, document)...)
	}
	all, err := c.compileAll(ctx, documents)
	if err != nil {
		return nil, err
	}
	for i, result := range all {
		document := documents[i]
		findings = append(findings, findingsOf(document, result)...)
		if result.plan == nil {
			continue
		}
		result.definition.CreationTimestamp = metav1.Unix(int64(i), 0) // As if they were applied in this order.
		contender := plan.Contend(result.definition, &result.source.Spec.Names)
		if rival, resource := contender.Rival(earlier); rival != "" {
			at, message := "spec.projection", fmt.Sprintf("%s also publishes %s", rival, resource)
			findings = append(findings, finding{document.At(at), severityError, at, message})
		}
		earlier = append(earlier, contender)
	}
	return findings, nil
}

func checkRegistration(ctx context.Context, document manifest.Document) (findings []finding) {
	for _, fault := range manifest.AdmitTenantCluster(ctx, document.Object) {
		at := strings.Replace(fault.Field, "<nil>", "metadata.name", 1) // The one rule of the whole object is about that.
		findings = append(findings, finding{document.At(at), severityError, at, cmp.Or(fault.Detail, fault.ErrorBody())})
	}
	var registration cluster.Registration
	if len(findings) == 0 && document.Into(&registration) == nil {
		if _, err := registration.Selector(); err != nil {
			at, message, _ := strings.Cut(err.Error(), ": ")
			findings = append(findings, finding{document.At(at), severityError, at, message})
		}
	}
	return findings
}
