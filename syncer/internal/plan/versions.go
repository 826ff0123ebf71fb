package plan

import (
	"cmp"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// Nothing converts between versions on the tenants' side: an object that is
// written in one is only pruned and defaulted by the next. This file sees to it
// that this never changes what an order means.

// An offer is what a plan's publication is made from.
type offer struct {
	definition string
	// crd is the projection of source, in which synced is the version to sync. Neither may be changed.
	crd, source *object.CRD
	synced      string
	// counterparts holds the service cluster's name for each version that crd serves.
	counterparts map[string]string
	// wanted and listKeys are as in the definition.
	wanted   []string
	listKeys map[string][]string
}

const (
	refusalRule    = "false"
	carriedWarning = "The provider's operator no longer has this version."
)

func versionNamed(versions []object.CRDVersion, name string) *object.CRDVersion {
	if i := slices.IndexFunc(versions, func(v object.CRDVersion) bool { return v.Name == name }); i >= 0 {
		return &versions[i]
	}
	return nil
}

func syncedOf(crd *object.CRD) object.CRDVersion {
	return crd.Spec.Versions[syncedVersion(crd.Spec.Versions)]
}

// StoredResource returns the resource of a kind, in a version that is served.
func StoredResource(crd *object.CRD) schema.GroupVersionResource {
	return typeOf(crd, syncedOf(crd).Name, syncedOf(crd)).GroupVersionResource
}

func isRefusal(rule apiextensionsv1.ValidationRule) bool { return rule.Rule == refusalRule }

func refusesWrites(v object.CRDVersion) bool {
	return slices.ContainsFunc(schemaOf(v).XValidations, isRefusal)
}

func isCarried(v object.CRDVersion) bool {
	return ptr.Deref(v.DeprecationWarning, "") == carriedWarning
}

// Succeeding returns the plan as it must be to follow a CRD that tenants have.
// If that is the result's own CRD, the result is the same again.
func (p *Plan) Succeeding(served *object.CRD) *Plan {
	next := *p
	next.publish(served)
	return &next
}

// Serving returns the plan for as long as tenants stay on an earlier CRD of its resource.
func (p *Plan) Serving(served *object.CRD) *Plan {
	held, synced := *p, syncedOf(served)
	counterpart, kept := p.offer.counterparts[synced.Name]
	held.sync(served, synced, cmp.Or(counterpart, p.Service.Version))
	held.Unconverted = p.Unconverted || !kept && p.changesMeaning(served)
	return &held
}

// changesMeaning reports whether tenants' objects would be read in another version, which they do not fit.
func (p *Plan) changesMeaning(served *object.CRD) bool {
	former, next := syncedOf(served), versionNamed(p.Publication.CRD.Spec.Versions, p.Tenant.Version)
	return former.Name != next.Name && agreementOf(former, *next).level == differs
}

// sync sets the version to sync, on either side.
func (p *Plan) sync(crd *object.CRD, tenant object.CRDVersion, counterpart string) {
	service := *versionNamed(p.offer.source.Spec.Versions, counterpart)
	p.Tenant, p.Service = typeOf(crd, tenant.Name, tenant), typeOf(p.offer.source, counterpart, service)
	p.Shape, p.served = p.shapeOf(schemaOf(service), schemaOf(tenant)), crd
}

// publish sets the publication, and what follows from it. served may be nil.
func (p *Plan) publish(served *object.CRD) {
	crd, name := p.offer.crd.DeepCopy(), p.offer.synced
	if served != nil {
		name = p.offer.stayOn(crd, syncedOf(served).Name)
		crd.Spec.Versions = append(crd.Spec.Versions, p.offer.carry(served)...)
	}
	synced := *versionNamed(crd.Spec.Versions, name)
	p.Warnings = slices.Clone(p.lasting)
	if name != p.offer.synced {
		p.warnOfVersions("tenants' objects are stored in %s, which differs from %s, so they are still synced in %[1]s",
			name, p.offer.synced)
	}
	for i := range crd.Spec.Versions {
		if v := &crd.Spec.Versions[i]; v.Served && v.Name != name {
			p.align(v, synced, crd.Spec.Group)
		}
	}
	p.sync(crd, synced, p.offer.counterparts[name])
	p.Publication = Publish(crd, p.offer.definition, p.offer.source.Generation)
}

func (p *Plan) warnOfVersions(format string, arguments ...any) {
	p.Warnings = append(p.Warnings, "spec.resource.versions: "+fmt.Sprintf(format, arguments...))
}

// stayOn keeps a former version as the one that is stored and synced, if the
// objects in it would not fit its successor. It returns the version to sync.
func (o offer) stayOn(crd *object.CRD, former string) string {
	versions := crd.Spec.Versions
	from, to := versionNamed(versions, former), versionNamed(versions, o.synced)
	if o.counterparts[former] == "" || o.agreement(*from, *to).level != differs {
		return o.synced
	}
	for i := range versions {
		versions[i].Storage = versions[i].Name == former
	}
	return former
}

// carry returns the versions that tenants have and the offer lacks. An object may
// still be stored in any of them, and without its version nobody could list the kind.
func (o offer) carry(served *object.CRD) (carried []object.CRDVersion) {
	for _, v := range served.Spec.DeepCopy().Versions {
		if versionNamed(o.crd.Spec.Versions, v.Name) != nil {
			continue
		}
		inSource := versionNamed(o.source.Spec.Versions, v.Name)
		retired := inSource != nil && inSource.Served || len(o.wanted) > 0 && !slices.Contains(o.wanted, v.Name)
		v.Served, v.Storage = v.Served && !retired, false
		v.Deprecated, v.DeprecationWarning = true, new(carriedWarning)
		schemaOf(v).XValidations = slices.DeleteFunc(schemaOf(v).XValidations, isRefusal)
		carried = append(carried, v)
	}
	return carried
}

// align makes a version safe to offer beside the synced one.
func (p *Plan) align(v *object.CRDVersion, synced object.CRDVersion, group string) {
	switch found := p.offer.agreement(*v, synced); {
	case found.level == differs:
		refusal := apiextensionsv1.ValidationRule{Rule: refusalRule, Message: fmt.Sprintf(
			"%s is read-only here, because nothing converts it; use apiVersion %s/%s", v.Name, group, synced.Name)}
		schemaOf(*v).XValidations = append(schemaOf(*v).XValidations, refusal)
		p.warnOfVersions("%s differs from %s in %s, and nothing converts it, so tenants cannot write in %[1]s",
			v.Name, synced.Name, found.field)
	case found.level == fits, isCarried(*v): // With its own schema, an update in it would erase the fields that it lacks.
		v.Schema, v.Subresources = synced.Schema, synced.Subresources
	case p.offer.converts():
		p.warnOfVersions("%s has the fields of %s, and is taken for it without the conversion webhook", v.Name, synced.Name)
	}
}

func (o offer) converts() bool {
	return o.source.Spec.Conversion != nil && o.source.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter
}

// agreement allows for a conversion webhook, which may fill in the fields that a version lacks.
func (o offer) agreement(from, to object.CRDVersion) agreement {
	found := agreementOf(from, to)
	if found.level == fits && o.converts() && !isCarried(from) {
		found.level = differs
	}
	return found
}
