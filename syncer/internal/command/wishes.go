package command

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/syncvisor/syncvisor/syncer/internal/adoption"
	"github.com/syncvisor/syncvisor/syncer/internal/command/manifest"
	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
	"github.com/syncvisor/syncvisor/syncer/internal/record"
)

// This file reads what is to be adopted.

// A wish asks for one adoption. The tenant of its source is as the user has named it.
type wish struct {
	definition string
	object, to object.Key
	patch      []byte
}

// parseWish takes the names that the two keys have for the user.
func parseWish(definition, objectText, objectField, toText, toField string) (w wish, _ error) {
	var valid bool
	w.definition = definition
	if w.object, valid = parseKey(strings.TrimSpace(objectText)); !valid {
		return w, fmt.Errorf("%s must be NAMESPACE/NAME, or NAME for a kind without namespaces, and is %q",
			objectField, objectText)
	}
	if w.to, valid = parseSource(strings.TrimSpace(toText)); !valid {
		return w, fmt.Errorf("%s must be TENANT/NAMESPACE/NAME, or TENANT/NAME for a kind without namespaces, and is %q",
			toField, toText)
	}
	return w, nil
}

// readWishes returns none for --from, which needs the cluster.
func (a *adopting) readWishes(command *cobra.Command, arguments []string) ([]wish, error) {
	switch {
	case a.file != "" && (len(arguments) > 0 || a.to+a.from+a.patch != ""):
		return nil, errors.New("--filename says it all, so give no arguments, --to, --from or --patch with it")
	case a.file != "":
		return readWishFile(command, a.file)
	case a.from != "" && (len(arguments) > 1 || a.patch != "" || a.to == "" || strings.ContainsAny(a.to+a.from, "/|")):
		return nil, errors.New("--from and --to each take a tenant alone, and go with no object and no --patch")
	case a.from != "":
		return nil, nil
	case len(arguments) < 2 || a.to == "":
		return nil, errors.New("give DEFINITION NAMESPACE/NAME --to TENANT/NAMESPACE/NAME, or --filename, or --from and --to")
	}
	w, err := parseWish(arguments[0], arguments[1], "the object", a.to, "--to")
	if err == nil && a.patch != "" {
		w.patch, err = yaml.YAMLToJSONStrict([]byte(a.patch))
		err = failure.Wrap(err, "--patch")
	}
	return []wish{w}, err
}

func readWishFile(command *cobra.Command, file string) (wishes []wish, failed error) {
	entries, err := manifest.ReadEntries(file, command.InOrStdin())
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		w, field, err := wishIn(entry.Object)
		if wishes = append(wishes, w); err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", entry.At(field), err))
		}
	}
	return wishes, failed
}

// wishIn returns with an error the field that it is about.
func wishIn(entry map[string]any) (w wish, field string, err error) {
	known, texts := []string{"definition", "object", "to", "patch"}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(entry)) {
		if !slices.Contains(known, name) {
			return w, name, fmt.Errorf("%s: there is no such field; there are %s", name, strings.Join(known, ", "))
		}
	}
	for _, name := range known[:3] {
		text, isText := entry[name].(string)
		if texts[name] = strings.TrimSpace(text); entry[name] == nil {
			return w, name, fmt.Errorf("%s: it is required, in each item of the list", name)
		} else if !isText {
			return w, name, fmt.Errorf("%s: it must be text; put it in quotes", name)
		}
	}
	w, err = parseWish(texts["definition"], texts["object"], "object", texts["to"], "to")
	if entry["patch"] != nil {
		w.patch = object.Encode(entry["patch"])
	}
	return w, "", err
}

// leftBy returns a wish for each copy of the tenant in --from, and for those that an earlier run has left unfinished.
func (a *adopting) leftBy(command *cobra.Command, only []string) (wishes []wish, _ error) {
	ctx := command.Context()
	to, err := a.tenantNamed(ctx, a.to)
	if err == nil {
		_, err = a.reach(to)
	}
	if err != nil {
		return nil, fmt.Errorf("--to: %w", err)
	}
	if len(only) > 0 && definitionNamed(a.all, only[0]) == nil {
		return nil, fmt.Errorf("the agent %s has no PublishedResource %s", a.identity(), only[0])
	}
	held := 0
	for _, def := range a.all {
		if len(only) > 0 && def.Name != only[0] || neverRan(def) {
			continue
		}
		found, err := a.holdingsOf(ctx, def)
		if err != nil {
			return nil, err
		}
		for _, copied := range found.copies {
			tenant := copied.Source.Tenant
			left := tenant == a.asCluster(a.from) || tenant != to && copied.Annotation(record.PathAnnotation) == a.from
			unfinished := tenant == to && copied.Annotation(adoption.Annotation) != ""
			if (left || unfinished) && !copied.Terminating() && !found.keeper.IsAnothers(copied.Object) {
				source := object.Key{Tenant: to, Namespace: copied.Source.Namespace, Name: copied.Source.Name}
				wishes = append(wishes, wish{definition: def.Name, object: copied.Key, to: source})
			} else if tenant == to {
				held++
			}
		}
	}
	if len(wishes) == 0 && held == 0 {
		return nil, fmt.Errorf("--from: no copy is of the tenant %s; syncvisor list shows the tenant of each", a.from)
	} else if len(wishes) == 0 {
		command.PrintErrf("No copy is of the tenant %s. Either an earlier run has adopted them all, or the name is wrong; "+
			"syncvisor list --state orphaned,retained,unseen shows what is left.\n", a.from)
	}
	return wishes, nil
}
