package tabletest

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	json "github.com/go-json-experiment/json/v1"
)

// value is the parts of a value in DynamoDB JSON that expressions look into.
type value struct {
	S, N string
	M    Item
	L    []json.RawMessage
}

func decode(raw json.RawMessage) value {
	var decoded value
	_ = json.Unmarshal(raw, &decoded) // a missing value has no parts
	return decoded
}

func kind(raw json.RawMessage) string {
	var members Item
	_ = json.Unmarshal(raw, &members) // a missing value has no kind
	return strings.Join(slices.Collect(maps.Keys(members)), "")
}

// Equal compares values as DynamoDB's = does, except that the order of a set matters. A missing value equals nothing.
func Equal(a, b json.RawMessage) bool {
	if a == nil || b == nil || kind(a) != kind(b) {
		return false
	}
	left, right := decode(a), decode(b)
	switch kind(a) {
	case "S":
		return left.S == right.S
	case "N":
		x, _ := new(big.Rat).SetString(left.N)
		y, _ := new(big.Rat).SetString(right.N)
		return x.Cmp(y) == 0
	case "M":
		return maps.EqualFunc(left.M, right.M, Equal)
	case "L":
		return slices.EqualFunc(left.L, right.L, Equal)
	}
	return string(encode(a)) == string(encode(b))
}

// step is a map's member, or if it has no name a list's element.
type step struct {
	name  string
	index int
}

type path []step

func (p path) in(live Item) json.RawMessage {
	found := live[p[0].name]
	for _, next := range p[1:] {
		parent := decode(found)
		switch {
		case next.name != "":
			found = parent.M[next.name]
		case next.index < len(parent.L):
			found = parent.L[next.index]
		default:
			return nil
		}
	}
	return found
}

var tokenPattern = regexp.MustCompile(`[#:]?\w+|<>|\S`)

// parser reads a request's expressions. Like DynamoDB it refuses a placeholder that is undefined or unused.
// It also refuses a bare name, which may be a reserved word.
type parser struct {
	*request
	tokens []string
	used   map[string]bool
	err    error
}

func newParser(asked *request) *parser { return &parser{request: asked, used: map[string]bool{}} }

func (p *parser) fail(format string, args ...any) {
	p.err = cmp.Or(p.err, fmt.Errorf(format, args...))
	p.tokens = nil
}

func (p *parser) begin(expression string) {
	if len(p.tokens) > 0 || len(expression) > 4096 {
		p.fail("an expression is too long, or goes on with %q", p.tokens)
	}
	p.tokens = tokenPattern.FindAllString(expression, -1)
}

func (p *parser) finish() error {
	p.begin("")
	names, values := p.ExpressionAttributeNames, p.ExpressionAttributeValues
	if len(p.used) != len(names)+len(values) || names != nil && len(names) == 0 || values != nil && len(values) == 0 {
		p.fail("the placeholders are empty, or one is unused")
	}
	return p.err
}

func (p *parser) next() string {
	if len(p.tokens) == 0 {
		p.fail("an expression ends early")
		return ""
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	return token
}

func (p *parser) take(token string) bool {
	found := len(p.tokens) > 0 && strings.EqualFold(p.tokens[0], token)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(token string) {
	if !p.take(token) {
		p.fail("expected %s before %q", token, p.tokens)
	}
}

func (p *parser) name() string {
	token := p.next()
	p.used[token] = true
	if p.ExpressionAttributeNames[token] == "" {
		p.fail("%q is no placeholder of a name", token)
	}
	return p.ExpressionAttributeNames[token]
}

func (p *parser) value() json.RawMessage {
	token := p.next()
	p.used[token] = true
	if p.ExpressionAttributeValues[token] == nil {
		p.fail("%q is no placeholder of a value", token)
	}
	return p.ExpressionAttributeValues[token]
}

func (p *parser) path() path {
	steps := path{{name: p.name()}}
	for {
		switch {
		case p.take("."):
			steps = append(steps, step{name: p.name()})
		case p.take("["):
			index, err := strconv.Atoi(p.next())
			p.err = cmp.Or(p.err, err)
			steps = append(steps, step{index: index})
			p.expect("]")
		default:
			return steps
		}
	}
}

func (p *parser) projection(expression string) []path {
	p.begin(expression)
	var paths []path
	for more := expression != ""; more; more = p.take(",") {
		added := p.path()
		for _, earlier := range paths {
			if shared := min(len(added), len(earlier)); slices.Equal(added[:shared], earlier[:shared]) {
				p.fail("two document paths overlap")
			}
		}
		paths = append(paths, added)
	}
	return paths
}

// update reads the SET or REMOVE of one attribute. The value of a REMOVE is nil.
func (p *parser) update(expression string) (string, json.RawMessage) {
	p.begin(expression)
	if p.take("REMOVE") {
		return p.name(), nil
	}
	p.expect("SET")
	name := p.name()
	p.expect("=")
	return name, p.value()
}

func (p *parser) condition(expression string, live Item) bool {
	p.begin(expression)
	return expression == "" || p.or(live)
}

func (p *parser) or(live Item) bool {
	holds := p.and(live)
	for p.take("OR") {
		holds = p.and(live) || holds
	}
	return holds
}

func (p *parser) and(live Item) bool {
	holds := p.term(live)
	for p.take("AND") {
		holds = p.term(live) && holds
	}
	return holds
}

func (p *parser) term(live Item) bool {
	switch {
	case p.take("NOT"):
		return !p.term(live)
	case p.take("("):
		defer p.expect(")")
		return p.or(live)
	case p.take("attribute_exists"):
		defer p.expect(")")
		return p.argument(live) != nil
	case p.take("attribute_not_exists"):
		defer p.expect(")")
		return p.argument(live) == nil
	case p.take("attribute_type"):
		defer p.expect(")")
		found := p.argument(live)
		p.expect(",")
		return kind(found) == decode(p.value()).S
	}
	found := p.path().in(live)
	if p.take("<>") {
		return !Equal(found, p.value())
	}
	p.expect("=")
	return Equal(found, p.value())
}

func (p *parser) argument(live Item) json.RawMessage {
	p.expect("(")
	return p.path().in(live)
}
