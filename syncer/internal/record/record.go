// Package record defines all that the agent stores on objects: the record and
// marks that tie a copy to its source, and the holds on tenants' objects. Its
// [Keeper] is the one judge of whose copy an object is.
//
// The package is pure. What one release writes, every later one must read.
package record

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

const (
	// Prefix starts every key that the agent reserves.
	Prefix = "syncagent.kcp.io/"
	// Annotation holds a copy's record.
	Annotation = Prefix + "record"

	// A record is packed only if it does not fit otherwise, since earlier releases cannot read it then.
	plainFormat, packedFormat = 1, 2
)

// Reasons why an object has no record that can be used.
var (
	ErrNoRecord     = errors.New("the object has no readable record")
	ErrBorrowed     = errors.New("the object's record was copied from another object")
	ErrFutureFormat = errors.New("the object's record was written by a newer release; upgrade the agent")
)

// Record says where a copy comes from and what was sent to it. It changes in
// the same request as the content that it describes.
type Record struct {
	Format int `json:"v"`
	// Self is a digest of the copy's own name, which exposes a record that was copied elsewhere.
	Self  string `json:"self"`
	Owner Owner  `json:"owner"`

	// Source, Since and Uses are set on the copy of a primary.
	Source *Source `json:"source,omitempty"`
	// Since is the generation of the copy that first had the content last sent.
	Since int64 `json:"since,omitempty"`
	Uses  []Use `json:"uses,omitempty"`
	// Made maps the [Use.Pair] of each use that has had a copy to a digest of that copy's UID.
	Made map[string]string `json:"made,omitempty"`

	// References, Amounts and Requests are also a primary's. Amounts is by each quota's name and expression.
	References []Renaming        `json:"references,omitempty"`
	Amounts    map[string]string `json:"amounts,omitempty"`
	// Requests is the ID of the last [Requests] that the copy was given.
	Requests string `json:"requests,omitempty"`
	// Fixed has a digest of each field that the provider's schema makes immutable, if the tenant's server might not.
	Fixed map[string]string `json:"fixed,omitempty"`

	// Origin and Users are set on a related copy. Origin is a digest, as the copy may be a tenant's to read.
	Origin string `json:"origin,omitempty"`
	Users  []User `json:"users,omitempty"`
	// Kept has the [User.ID] of each former user whose policy is never to delete the copy.
	Kept []string `json:"kept,omitempty"`

	// Seen stands in for the digests that a Secret's fields lack: it names the
	// version of the original, and the rules, that the content was made from.
	Seen string `json:"seen,omitempty"`
	// Edition is the [EditionOf] the source at the last write. It is no reason for a write by itself.
	Edition string `json:"edition,omitempty"`
	// Basis is a primary's, and is kept like Edition.
	Basis Basis `json:"basis,omitzero"`

	Sent
}

// stored keeps the headers of sets out of the uses, where an older release would take them for objects.
type stored struct {
	Sets []Use `json:"sets,omitempty"`
	Record
	// Packed stands for [Record.Sent] in the packed format.
	Packed []byte `json:"packed,omitempty"`
}

// Vouches reports whether an object is the very one that a primary has had as a use's copy.
func (r Record) Vouches(use Use, obj *object.Object) bool {
	return len(r.Made) > 0 && r.Made[use.Pair()] == object.Digest(obj.UID)
}

// EditionOf changes whenever a tenant edits a source's content, and not when only its schema changes.
func EditionOf(source *object.Object) string {
	return object.Digest([]any{source.UID, source.Generation()})
}

// Inherit returns a record for a copy that another program made of an object, if it made one.
// The record lists only what was sent.
type Inherit func(original object.Key, kind string, mode Mode) (rec Record, found bool, err error)

// Source is the identity of a tenant's object. It survives a restore, unlike the UID.
type Source struct {
	// Resource is the published resource, as plural.group.
	Resource  string `json:"resource"`
	Tenant    string `json:"cluster"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Key returns where the source is.
func (s Source) Key() object.Key { return object.TenantSide.Key(s.Tenant, s.Namespace, s.Name) }

// Owner holds digests that tell our copies from those of another installation, whose tenants may have the same names.
type Owner struct {
	// Agent stands for the agent's namespace and name, and outlasts a restore of the tenants' side.
	Agent string `json:"agent"`
	// Export stands for the tenancy's identity, and outlasts a move to another agent.
	Export string `json:"export"`
	// UID stands for the UID of the source or original.
	UID string `json:"uid"`
}

// matches reports whether any one part proves that both mean the same installation.
func (o Owner) matches(other Owner) bool {
	return o.Agent == other.Agent || o.Export == other.Export || o.UID != "" && o.UID == other.UID
}

func self(key object.Key) string { return object.Digest(key.Namespace + "/" + key.Name) }

// Read returns an object's record, whoever's it is.
func Read(obj *object.Object) (Record, error) { return Decode(obj.Annotation(Annotation), obj.Key) }

// readHead is [Read] without what was [Sent], which takes most of the time to decode.
// It unpacks nothing, since it also runs on what tenants write, under the lock of a cache.
func readHead(obj *object.Object) (Record, error) {
	text := obj.Annotation(Annotation)
	if head, _, found := strings.Cut(text, `,"fields":`); found { // Encode puts it last.
		text = head + "}"
	}
	rec, err := decodeStored(text, obj.Key)
	return rec.Record, err
}

// Decode reads the record annotation of the object at a key.
func Decode(text string, key object.Key) (Record, error) {
	rec, err := decodeStored(text, key)
	if rec.Packed != nil && unpack(rec.Packed, &rec.Sent) != nil {
		return Record{}, ErrNoRecord
	}
	return rec.Record, err
}

func decodeStored(text string, key object.Key) (stored, error) {
	var rec stored
	switch {
	case gjson.Get(text, "v").Int() > packedFormat:
		return stored{}, ErrFutureFormat
	case text == "" || json.Unmarshal([]byte(text), &rec) != nil || rec.Format < plainFormat:
		return stored{}, ErrNoRecord
	case rec.Self != self(key):
		return stored{}, ErrBorrowed
	}
	rec.Uses = append(rec.Uses, rec.Sets...)
	return rec, nil
}

// Encode returns the record annotation for the copy at a key, which has some [Room] for it.
func (r Record) Encode(key object.Key, room int) (_ string, err error) {
	r.Format, r.Self = plainFormat, self(key)
	split, reserve := stored{Record: r}, 0
	split.Uses = nil
	for _, use := range r.Uses {
		if use.IsHeader() {
			split.Sets = append(split.Sets, use)
		} else {
			split.Uses = append(split.Uses, use)
		}
		if use.State == Active { // There must be room to release it.
			reserve += len(`,"state":""`) + len(Leaving)
		}
	}
	if encoded := object.Encode(split); len(encoded)+reserve <= room {
		return string(encoded), nil
	}
	split.Lists = nil // Without these, a list is merely replaced whole.
	if encoded := object.Encode(split); len(encoded)+reserve <= room {
		return string(encoded), nil
	}
	if split.Packed, err = pack(split.Sent); err != nil {
		return "", err
	}
	split.Format, split.Sent = packedFormat, Sent{}
	switch encoded := object.Encode(split); {
	case len(encoded)+reserve > SizeLimit:
		return "", ErrTooLarge
	case len(encoded)+reserve > room:
		return "", ErrNoRoom
	default:
		return string(encoded), nil
	}
}
