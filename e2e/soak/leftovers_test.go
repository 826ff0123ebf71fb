package soak_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Without proof of a deletion the agent keeps what it has made. This file does what people would then have to.

// wentUnproven reports whether the agent may have had no proof of the deletion of a tenant's object, which is known by
// a field: there has been a restore, or it was deleted so early that the finalizer came too late.
func (s *soak) wentUnproven(t tenant, field, value string) (unproven bool) {
	for _, e := range s.history.since(s.lastRest) {
		if e.What == restored && (e.Service || e.Tenant == t.name) {
			return true
		}
		if e.What == gone && !e.Service && e.Tenant == t.name && e.Object.get(field).Str == value {
			unproven = !e.Object.get("metadata.deletionTimestamp").Exists()
		}
	}
	return unproven
}

// resupplyKeys creates a Secret again that went unproven, once the status says that its copy has been kept.
func (s *soak) resupplyKeys() error {
	var failures string
	for _, definition := range s.definitions {
		status, _ := definition.TryGet()
		failures += status.Get("status.failures").Raw
	}
	for _, t := range s.tenants {
		found, err := s.survey(t)
		if err != nil {
			return err
		}
		for _, name := range keyNames {
			reported := strings.Contains(failures, t.Cluster) && strings.Contains(failures, "the original is gone")
			if reported && found.secrets[name] == "" && found.serviceSecrets[name] != "" && s.wentUnproven(t, "metadata.name", name) {
				s.T.Logf("creating %s's %s again", t.name, name)
				s.createKey(t, name)
			}
		}
	}
	return nil
}

// clearOrphans deletes the copies whose source went unproven, once the status counts them.
func (s *soak) clearOrphans() error {
	for _, kind := range kinds {
		var deletions []func() error
		for _, t := range s.tenants {
			found, err := s.survey(t)
			if err != nil {
				return err
			}
			for name, copied := range found.copies[kind] {
				id := versionOf(copied).id
				if found.sources[kind][name] == "" && s.wentUnproven(t, "spec.id", id) {
					deletions = append(deletions, func() error {
						s.T.Logf("deleting the orphan %s", id)
						s.history.note(entry{What: asked, Tenant: t.name, Resource: resourceOf(kind), Object: copied})
						return s.Copies(kind).Named(t.Cluster, copied.get("metadata.name").Str).TryDelete()
					})
				}
			}
		}
		status, err := s.definitions[kind].TryGet()
		if counted := status.Get("status.objects.orphans").Int(); err != nil || int(counted) < len(deletions) {
			return errors.Join(err, fmt.Errorf("the status of %s counts %d orphans of %d", kind, counted, len(deletions)))
		}
		for _, step := range deletions {
			err = errors.Join(err, step())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// clearLogins deletes the credentials of a source that went unproven. They last as long as a namesake does.
func (s *soak) clearLogins() error {
	for _, t := range s.tenants {
		found, err := s.survey(t)
		if err != nil {
			return err
		}
		for name := range found.secrets {
			id, isLogin := strings.CutPrefix(name, "login-")
			hasNamesake := func(e entry) bool {
				return !e.Service && versionOf(e.Object).id == id && slices.ContainsFunc(kinds, func(kind string) bool {
					namesake := found.sources[kind][e.Object.get("spec.name").Str]
					return e.Resource == resourceOf(kind) && namesake != "" && versionOf(namesake).id != id
				})
			}
			if isLogin && s.wentUnproven(t, "spec.id", id) && slices.ContainsFunc(s.history.since(0), hasNamesake) {
				s.T.Logf("deleting %s", name)
				_ = t.Secret("default", name).TryDelete() // The check that follows finds it if it stays.
			}
		}
	}
	return nil
}
