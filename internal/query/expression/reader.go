package expression

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ttlarchive/internal/query"
)

// DynamoDB's limits on one expression.
const (
	maxBytes      = 4096
	maxOperators  = 300
	maxInOperands = 100
	maxPathSteps  = 32
)

// reservedText is the list in DynamoDB's developer guide, "Reserved words in DynamoDB".
//
//go:embed reserved.txt
var reservedText string

var reservedWords = sync.OnceValue(func() []string { return slices.Sorted(strings.FieldsSeq(reservedText)) })

// reader reads one expression. It keeps the first mistake and goes on, so its nodes are sound only while err is nil.
type reader struct {
	*placeholders
	member string // of the request

	text      string
	paths     []query.Path // all that the text has
	operators int
	err       error
}

func (r *reader) fail(text string, args ...any) {
	if r.err == nil {
		r.err = errorf("Invalid %s: %s", r.member, fmt.Sprintf(text, args...))
	}
}

func (r *reader) failAt(offset int) {
	if r.err == nil {
		r.fail("%s", syntaxError(r.text, offset))
	}
}

// start reports whether there is a text, and the parser may have it.
func (r *reader) start(text *string) bool {
	if text == nil {
		return false
	}
	r.text = *text
	switch {
	case r.text == "":
		r.fail("The expression can not be empty;")
	case len(r.text) > maxBytes:
		r.fail("Expression size has exceeded the maximum allowed size; expression size: %d", len(r.text))
	case depthOf(r.text) > maxOperators+1:
		// The parser recurses at each level, and a valid expression has an operator for all levels but one.
		r.fail("The expression has redundant parentheses, or too many operators;")
	}
	return r.err == nil
}

func depthOf(text string) (deepest int) {
	depth := 0
	for _, c := range text {
		switch c {
		case '(':
			depth++
		case ')':
			depth--
		}
		deepest = max(deepest, depth)
	}
	return deepest
}

// readCondition returns nil if there is no text.
func (r *reader) readCondition(text *string) *node {
	if !r.start(text) {
		return nil
	}
	tree, err := conditionParser().ParseString("", r.text)
	if err != nil {
		r.failAt(offsetOf(err))
		return nil
	}
	root := r.disjunction(tree)
	r.checkIsCondition(root)
	return root
}

// readProjection leaves its result in paths.
func (r *reader) readProjection(text *string) {
	if !r.start(text) {
		return
	}
	list, err := projectionParser().ParseString("", r.text)
	if err != nil {
		r.failAt(offsetOf(err))
		return
	}
	for _, path := range list.Paths {
		r.path(&path)
	}
	for i := 0; i < len(r.paths) && r.err == nil; i++ {
		for _, earlier := range r.paths[:i] {
			if verb := clash(earlier, r.paths[i]); verb != "" {
				r.fail("Two document paths %s with each other; must remove or rewrite one of these paths; "+
					"path one: %s, path two: %s", verb, quotePath(earlier), quotePath(r.paths[i]))
				return
			}
		}
	}
}

// clash says why a projection cannot have both paths, or nothing if it can.
func clash(a, b query.Path) (verb string) {
	for i := range min(len(a), len(b)) {
		if a[i].Kind != b[i].Kind {
			return "conflict"
		}
		if a[i] != b[i] {
			return ""
		}
	}
	return "overlap"
}

func quotePath(path query.Path) string {
	steps := make([]string, len(path))
	for i := range path {
		steps[i] = path[i : i+1].String()
	}
	return "[" + strings.Join(steps, ", ") + "]"
}

func (r *reader) disjunction(d *disjunction) *node {
	var terms []*node
	for _, term := range d.Terms {
		var factors []*node
		for _, factor := range term.Factors {
			factors = append(factors, r.factor(&factor))
		}
		terms = append(terms, r.join(opAnd, factors))
	}
	return r.join(opOr, terms)
}

func (r *reader) join(operator string, operands []*node) *node {
	joined := operands[0]
	for _, next := range operands[1:] {
		joined = r.apply(operator, joined, next)
	}
	return joined
}

func (r *reader) factor(f *factor) *node {
	n := r.operand(&f.First)
	switch {
	case f.Second != nil:
		n = r.apply(f.Comparator, n, r.operand(f.Second))
	case f.Between != nil:
		n = r.apply(opBetween, append([]*node{n}, r.operands(f.Between)...)...)
	case f.In != nil:
		n = r.apply(opIn, append([]*node{n}, r.operands(f.In)...)...)
	}
	for range f.Nots {
		n = r.apply(opNot, n)
	}
	return n
}

func (r *reader) operands(all []operand) (nodes []*node) {
	for _, o := range all {
		nodes = append(nodes, r.operand(&o))
	}
	return nodes
}

func (r *reader) operand(o *operand) (n *node) {
	switch {
	case o.Group != nil:
		n = r.disjunction(o.Group)
		if n.inParentheses {
			r.fail("The expression has redundant parentheses;")
		}
		n.inParentheses = true
	case o.Path != nil:
		n = &node{path: r.path(o.Path)}
	case o.Value != "":
		value, defined := r.values[o.Value]
		if !defined {
			r.fail("An expression attribute value used in expression is not defined; attribute value: %s", o.Value)
		}
		r.used[o.Value] = true
		n = &value
	default:
		r.checkCall(o.Function, len(o.Arguments))
		n = r.apply(o.Function, r.operands(o.Arguments)...)
	}
	n.end = o.EndPos.Offset
	return n
}

func (r *reader) apply(operator string, operands ...*node) *node {
	r.operators++
	if r.operators > maxOperators {
		r.fail("The expression contains too many operators; operator count: %d", r.operators)
	}
	n := &node{operator: operator, operands: operands}
	if r.err == nil {
		r.check(n)
	}
	return n
}

func (r *reader) path(p *path) (steps query.Path) {
	if len(p.Steps) > maxPathSteps {
		r.fail("The document path has too many nesting levels; nesting levels: %d", len(p.Steps))
	}
	for _, text := range p.Steps {
		step := r.step(text)
		step.SkipsJSON = true
		steps = append(steps, step)
	}
	r.paths = append(r.paths, steps)
	return steps
}

func (r *reader) step(text string) query.Step {
	switch first := text[0]; {
	case first == '#':
		name, defined := r.names[text]
		if !defined {
			r.fail("An expression attribute name used in the document path is not defined; attribute name: %s", text)
		}
		r.used[text] = true
		return query.Step{Name: name}
	case '0' <= first && first <= '9':
		index, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			r.fail("List index is not within the allowable range; index: [%s]", text)
		}
		return query.Step{Kind: query.ByIndex, Index: int(index)}
	}
	if _, reserved := slices.BinarySearch(reservedWords(), strings.ToUpper(text)); reserved {
		r.fail("Attribute name is a reserved keyword; reserved keyword: %s", text)
	}
	return query.Step{Name: text}
}
