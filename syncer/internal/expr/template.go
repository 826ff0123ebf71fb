package expr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"

	"github.com/syncvisor/syncvisor/syncer/internal/failure"
	"github.com/syncvisor/syncvisor/syncer/internal/object"
)

// OutputLimit bounds what one template may print, in bytes.
const OutputLimit = 1 << 20

var errOutputLimit = failure.Limit(fmt.Sprintf("it prints more than %d MiB", OutputLimit>>20))

// Names of the functions that are woven into every template.
const (
	stepFunction  = "_step"
	printFunction = "_print"
)

// Template is a compiled Go template.
type Template struct {
	// Reads has the chains of fields that it plainly takes from its data, such as Object.spec.size.
	Reads []object.Path

	parsed  *template.Template
	called  []string
	missing Missing
	// runners holds clones whose functions share one meter, since text/template
	// has no other way to carry state through an execution.
	runners sync.Pool
}

// Missing says what a template prints for a key that is not there.
type Missing bool

// The choices for Missing.
const (
	MissingFails   Missing = false
	MissingIsEmpty Missing = true
)

type runner struct {
	template *template.Template
	meter    meter
}

// CompileTemplate parses a template whose data has the given top-level fields.
func CompileTemplate(text string, missing Missing, fields ...string) (*Template, error) {
	parsed, err := template.New("template").Funcs(functions).Parse(text)
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "template: template:"))
	}
	w := weaver{called: map[string]bool{}, fields: fields}
	for _, defined := range parsed.Templates() {
		if defined.Tree != nil {
			w.weave(defined.Root, defined == parsed)
			meterEntry(defined.Root)
		}
	}
	if len(w.faults) > 0 {
		slices.Sort(w.faults)
		return nil, errors.New(strings.Join(slices.Compact(w.faults), "; "))
	}
	return &Template{Reads: w.reads, parsed: parsed, called: slices.Collect(maps.Keys(w.called)), missing: missing}, nil
}

// Render returns the trimmed output. The template may modify maps within data.
func (t *Template) Render(ctx context.Context, data any) (string, error) {
	ctx, cancel := timed(ctx)
	defer cancel()
	r, reused := t.runners.Get().(*runner)
	if !reused {
		clone, err := t.parsed.Clone()
		if err != nil {
			return "", err
		}
		r = &runner{}
		r.template = clone.Funcs(t.meteredFunctions(&r.meter))
	}
	defer t.runners.Put(r)

	r.meter = meter{stopped: ctx.Err}
	var output limitedBuilder
	if err := r.template.Execute(&output, data); err != nil {
		for _, plain := range []error{failure.ErrMissingKey, errWorkLimit, errOutputLimit} {
			if errors.Is(err, plain) {
				return "", plain
			}
		}
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return strings.TrimSpace(output.text.String()), nil
}

func (t *Template) meteredFunctions(m *meter) template.FuncMap {
	metered := template.FuncMap{
		stepFunction: func() (string, error) { return "", m.step() },
		printFunction: func(value any) (any, error) {
			switch {
			case value != nil:
				return value, m.weigh(value)
			case t.missing == MissingIsEmpty:
				return "", nil
			default:
				return nil, failure.ErrMissingKey
			}
		},
	}
	for _, name := range t.called {
		if function, found := functions[name]; found {
			metered[name] = m.wrap(name, function)
		}
	}
	return metered
}

type limitedBuilder struct{ text strings.Builder }

func (b *limitedBuilder) Write(chunk []byte) (int, error) {
	if b.text.Len()+len(chunk) > OutputLimit {
		return 0, errOutputLimit
	}
	return b.text.Write(chunk)
}

// A weaver checks a parsed template, and makes it pay for loops and printing.
type weaver struct {
	fields []string
	called map[string]bool
	faults []string
	reads  []object.Path
}

// weave visits a node. atRoot is set while the dot is still the template's data.
func (w *weaver) weave(node parse.Node, atRoot bool) {
	switch node := node.(type) {
	case *parse.ListNode:
		if node != nil {
			weaveAll(w, node.Nodes, atRoot)
		}
	case *parse.PipeNode:
		if node != nil {
			weaveAll(w, node.Cmds, atRoot)
		}
	case *parse.CommandNode:
		weaveAll(w, node.Args, atRoot)
	case *parse.ChainNode:
		w.weave(node.Node, atRoot)
	case *parse.TemplateNode:
		w.weave(node.Pipe, atRoot)
	case *parse.ActionNode:
		w.weave(node.Pipe, atRoot)
		if len(node.Pipe.Decl) == 0 {
			node.Pipe.Cmds = append(node.Pipe.Cmds, call(printFunction))
		}
	case *parse.IfNode:
		w.weaveBranch(&node.BranchNode, atRoot, atRoot)
	case *parse.WithNode:
		w.weaveBranch(&node.BranchNode, atRoot, false)
	case *parse.RangeNode:
		w.weaveBranch(&node.BranchNode, atRoot, false)
		meterEntry(node.List)
	case *parse.IdentifierNode:
		w.called[node.Ident] = true
		if why := impurity(node.Ident); why != "" {
			w.faults = append(w.faults, fmt.Sprintf("the function %s is not allowed: it %s", node.Ident, why))
		}
	case *parse.FieldNode:
		if atRoot {
			w.reads = append(w.reads, node.Ident)
		}
		if atRoot && !slices.Contains(w.fields, node.Ident[0]) {
			known := strings.Join(w.fields, ", .")
			w.faults = append(w.faults, fmt.Sprintf("there is no .%s here, only .%s", node.Ident[0], known))
		}
	}
}

func weaveAll[N parse.Node](w *weaver, nodes []N, atRoot bool) {
	for _, node := range nodes {
		w.weave(node, atRoot)
	}
}

func (w *weaver) weaveBranch(branch *parse.BranchNode, atRoot, bodyAtRoot bool) {
	w.weave(branch.Pipe, atRoot)
	w.weave(branch.List, bodyAtRoot)
	w.weave(branch.ElseList, atRoot)
}

// meterEntry charges one step each time a list of nodes is entered.
func meterEntry(list *parse.ListNode) {
	step := &parse.ActionNode{NodeType: parse.NodeAction, Pipe: &parse.PipeNode{
		NodeType: parse.NodePipe, Cmds: []*parse.CommandNode{call(stepFunction)},
	}}
	list.Nodes = slices.Insert(list.Nodes, 0, parse.Node(step))
}

func call(function string) *parse.CommandNode {
	return &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(function)}}
}
