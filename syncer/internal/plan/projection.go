package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/apis/syncagent/v1alpha1"
	"github.com/syncvisor/syncvisor/syncer/internal/expr"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// checkProjection finds the faults that show without the source CRD.
func checkProjection(spec *v1alpha1.PublishedResourceSpec, at *field.Path, faults *expr.Faults) {
	if spec.Resource.Kind == "" {
		faults.Add(at.Child("resource", "kind"), "name the kind to publish")
	}
	if spec.Resource.Version != "" && len(spec.Resource.Versions) > 0 {
		faults.Add(at.Child("resource", "version"), "set either version or versions")
	}

	projection := ptr.Deref(spec.Projection, v1alpha1.Projection{})
	at = at.Child("projection")
	check := func(at *field.Path, name string, rule func(string) []string) {
		if problems := rule(name); name != "" && len(problems) > 0 {
			faults.Add(at, "%q: %s", name, problems[0])
		}
	}
	checkColumns(projection.PrinterColumns, at.Child("printerColumns"), faults)
	check(at.Child("group"), projection.Group, validation.IsDNS1123Subdomain)
	check(at.Child("kind"), strings.ToLower(projection.Kind), validation.IsDNS1035Label)
	check(at.Child("plural"), strings.ToLower(projection.Plural), validation.IsDNS1035Label)
	check(at.Child("version"), projection.Version, validation.IsDNS1035Label)
	for _, from := range slices.Sorted(maps.Keys(projection.Versions)) {
		check(at.Child("versions").Key(from), projection.Versions[from], validation.IsDNS1035Label)
	}
}

// publishedNames returns the group and names under which a kind is offered.
func publishedNames(
	spec *v1alpha1.PublishedResourceSpec, names apiextensionsv1.CustomResourceDefinitionNames,
) (string, apiextensionsv1.CustomResourceDefinitionNames) {
	projection := ptr.Deref(spec.Projection, v1alpha1.Projection{})
	if projection.Kind != "" {
		names.Kind, names.ListKind = projection.Kind, projection.Kind+"List"
		names.Singular = strings.ToLower(projection.Kind)
		names.Plural = names.Singular + "s"
	}
	names.Plural = cmp.Or(strings.ToLower(projection.Plural), names.Plural)
	if projection.ShortNames != nil {
		names.ShortNames = projection.ShortNames
	}
	if projection.Categories != nil {
		names.Categories = projection.Categories
	}
	return publishedGroup(spec), names
}

func publishedGroup(spec *v1alpha1.PublishedResourceSpec) string {
	return cmp.Or(ptr.Deref(spec.Projection, v1alpha1.Projection{}).Group, spec.Resource.APIGroup)
}

// project sets the plan's publication and types.
func (p *Plan) project(def *v1alpha1.PublishedResource, own *reshaper, at *field.Path, faults checker) {
	spec, source := &def.Spec, own.source
	projection := ptr.Deref(spec.Projection, v1alpha1.Projection{})
	crd := &object.CRD{Spec: Publishable(source)}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	crd.Spec.Conversion = nil
	crd.Spec.Group, crd.Spec.Names = publishedNames(spec, crd.Spec.Names)
	crd.Spec.Scope = cmp.Or(apiextensionsv1.ResourceScope(projection.Scope), crd.Spec.Scope)
	crd.Name = crd.Spec.Names.Plural + "." + crd.Spec.Group

	approval := source.Annotations[apiextensionsv1.KubeAPIApprovedAnnotation]
	switch protected := apihelpers.IsProtectedCommunityGroup(crd.Spec.Group); {
	case protected && approval != "":
		crd.Annotations = map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: approval}
	case protected || !strings.Contains(crd.Spec.Group, "."):
		faults.Add(at.Child("projection", "group"),
			"the group %q is reserved; publish under one of your own, such as example.com", crd.Spec.Group)
	}

	crd.Spec.Versions = selectVersions(spec, crd.Spec.Versions, at, faults)
	if crd.Spec.Versions == nil {
		return
	}
	// The faults of the steps are reported with the rules.
	steps := expr.CompileMutation(ptr.Deref(spec.Mutation, v1alpha1.Mutation{}).Spec, at, &expr.Faults{})
	trim := &trimmer{filled: steps.Written(), at: at.Child("projection", "fields"), faults: faults}
	for i, v := range crd.Spec.Versions {
		if schemaOf(v) == nil {
			faults.Add(at.Child("resource"), "version %s has no schema", v.Name)
			return
		}
		if own.fields != nil {
			trim.version(own.fields, &crd.Spec.Versions[i])
		}
		trustStatus(schemaOf(v))
		if p.Sync {
			excuse(schemaOf(v), nil, steps.Filled())
		}
		own.version(schemaOf(v), at.Child("projection", "schema"))
		if p.Feedback.Condition != "" {
			makeRoomForCondition(&crd.Spec.Versions[i], at.Child("feedback", "condition"), faults)
		}
		if projection.PrinterColumns != nil {
			crd.Spec.Versions[i].AdditionalPrinterColumns = slices.Clone(projection.PrinterColumns)
		}
		numberColumns(crd.Spec.Versions[i].AdditionalPrinterColumns)
	}
	if projection.PrinterColumns != nil {
		warnOfEmptyColumns(syncedOf(crd), at.Child("projection", "printerColumns"), faults.Faults)
	}
	selected := slices.Clone(crd.Spec.Versions)
	earlier := len(faults.List)
	rename := renameVersions(projection, crd.Spec.Versions, at.Child("projection"), faults.Faults)
	if len(faults.List) > earlier {
		return
	}
	p.offer = offer{
		definition: def.Name, crd: crd, source: source, counterparts: map[string]string{}, wanted: wantedVersions(spec),
		synced:   rename(selected[syncedVersion(selected)].Name),
		listKeys: ptr.Deref(spec.Synchronization, v1alpha1.Synchronization{}).ListKeys,
	}
	for _, v := range selected {
		if v.Served {
			p.offer.counterparts[rename(v.Name)] = v.Name
		}
	}
	p.BuiltIn = source.Generation == 0
	p.publish(nil)
	checkPublication(p.Publication, at.Child("resource"), faults)
}

func schemaOf(v object.CRDVersion) *props {
	return ptr.Deref(v.Schema, apiextensionsv1.CustomResourceValidation{}).OpenAPIV3Schema
}

func hasStatus(v object.CRDVersion) bool {
	return v.Subresources != nil && v.Subresources.Status != nil
}

func typeOf(crd *object.CRD, name string, v object.CRDVersion) object.Type {
	return object.Type{
		GroupVersionResource: schema.GroupVersion{Group: crd.Spec.Group, Version: name}.WithResource(crd.Spec.Names.Plural),
		Kind:                 crd.Spec.Names.Kind,
		Namespaced:           crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		HasStatus:            hasStatus(v),
	}
}

func wantedVersions(spec *v1alpha1.PublishedResourceSpec) []string {
	if spec.Resource.Version != "" {
		return []string{spec.Resource.Version}
	}
	return spec.Resource.Versions
}

// selectVersions returns nil if the selection is at fault.
func selectVersions(
	spec *v1alpha1.PublishedResourceSpec, all []object.CRDVersion, at *field.Path, faults checker,
) (selected []object.CRDVersion) {
	wanted, where := wantedVersions(spec), at.Child("resource", "versions")
	if spec.Resource.Version != "" {
		where = at.Child("resource", "version")
	}
	var served []string
	for _, v := range all {
		if v.Served {
			served = append(served, v.Name)
		}
		if len(wanted) == 0 || slices.Contains(wanted, v.Name) {
			selected = append(selected, v)
		}
	}
	usable := slices.ContainsFunc(selected, func(v object.CRDVersion) bool { return v.Served })
	switch {
	case !usable && (!faults.proven || len(served) == 0):
		faults.Add(where, "none of %q is served; the kind has %q", wanted, served)
		return nil
	case !usable:
		selected = []object.CRDVersion{all[syncedVersion(all)]}
		faults.Warn(where, "none of %q is served any more, so %s stands in", wanted, selected[0].Name)
	case len(selected) > 1 && faults.proven && spec.Projection != nil && spec.Projection.Version != "":
		selected = []object.CRDVersion{selected[syncedVersion(selected)]}
		faults.Warn(where, "projection.version renames one version, and the kind now has several, so %s is taken",
			selected[0].Name)
	}
	if !slices.ContainsFunc(selected, func(v object.CRDVersion) bool { return v.Storage }) {
		selected[syncedVersion(selected)].Storage = true
	}
	return selected
}

// syncedVersion picks the storage version if it is served, and otherwise the last one that is.
func syncedVersion(versions []object.CRDVersion) (index int) {
	for i, v := range versions {
		if v.Served && v.Storage {
			return i
		}
		if v.Served {
			index = i
		}
	}
	return index
}

// renameVersions works in place, and returns the renaming.
func renameVersions(
	projection v1alpha1.Projection, versions []object.CRDVersion, at *field.Path, faults *expr.Faults,
) func(string) string {
	rename := func(name string) string { return cmp.Or(projection.Version, projection.Versions[name], name) }
	if projection.Version != "" && len(versions) > 1 {
		faults.Add(at.Child("version"),
			"it renames one version, but %d are selected; use projection.versions", len(versions))
		return rename
	}
	taken := map[string]bool{}
	for i := range versions {
		name := rename(versions[i].Name)
		if taken[name] {
			faults.Add(at.Child("versions"), "two versions would be named %q", name)
		}
		versions[i].Name, taken[name] = name, true
	}
	if len(projection.Versions) > 0 {
		slices.SortFunc(versions, func(a, b object.CRDVersion) int {
			return version.CompareKubeAwareVersionStrings(a.Name, b.Name)
		})
	}
	return rename
}
