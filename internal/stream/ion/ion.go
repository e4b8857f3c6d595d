// Package ion turns the Ion text of a table's export into the DynamoDB JSON of the other format, so that one decoder
// judges the items of both. Only the command line imports it: the Lambda functions stay without the library.
package ion

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/amazon-ion/ion-go/ion"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
	"ttlarchive/internal/stream"
)

// maxDigits is more than any Number of DynamoDB has when it is written out in full.
const maxDigits = 200

// These stand in for the library's errors, which quote the input.
var (
	errSyntax = errors.New("the Ion is cut off here, or is not valid")
	errShape  = errors.New("this Ion value is neither {Item:…} nor {Record:…}, as those of an export are")
	errType   = errors.New("an Ion value has a type that DynamoDB lacks, or nests too deep")
)

var (
	types = map[ion.Type]item.Type{
		ion.StringType: item.S, ion.DecimalType: item.N, ion.IntType: item.N, ion.BlobType: item.B,
		ion.BoolType: item.BOOL, ion.StructType: item.M, ion.ListType: item.L,
	}
	// sets gives the type of a list by its annotation.
	sets       = map[string]item.Type{"$dynamodb_SS": item.SS, "$dynamodb_NS": item.NS, "$dynamodb_BS": item.BS}
	setMembers = map[item.Type]item.Type{item.SS: item.S, item.NS: item.N, item.BS: item.B}
)

// ToJSON returns a line of DynamoDB JSON for each item or change in Ion text.
func ToJSON(text io.Reader) io.Reader {
	source := &pairJoiner{lines: bufio.NewScanner(text)}
	source.lines.Buffer(nil, stream.MaxRecordBytes)
	return &converter{source: source, in: ion.NewReader(source)}
}

type converter struct {
	source *pairJoiner
	in     ion.Reader
	out    bytes.Buffer // the rest of one line
	err    error
}

func (c *converter) Read(p []byte) (int, error) {
	for c.out.Len() == 0 && c.err == nil {
		c.err = c.line()
	}
	if c.err != nil {
		return 0, cmp.Or(c.source.lines.Err(), c.err)
	}
	return c.out.Read(p)
}

func (c *converter) line() error {
	if !c.in.Next() {
		if c.in.Err() != nil {
			return errSyntax
		}
		return io.EOF
	}
	if c.in.Type() == ion.SymbolType {
		if symbol, err := c.in.SymbolValue(); err == nil && symbol != nil && textOf(symbol) == "$ion_1_0" {
			return nil
		}
	}
	if c.in.Type() != ion.StructType || c.in.IsNull() {
		return errShape
	}
	return c.each("", "", func() error {
		var err error
		switch name, _ := c.in.FieldName(); textOf(name) {
		case "Item":
			c.out.WriteString(`{"Item":`)
			err = c.attributes(0)
			c.out.WriteString("}")
		case "Record": // of an incremental export: its Metadata, Keys and images are each a map of attributes
			err = c.members(func() error { return c.attributes(0) })
		default:
			err = errShape
		}
		c.out.WriteByte('\n')
		return err
	})
}

// each writes the values of the current struct or list, between brackets.
func (c *converter) each(opening, closing string, write func() error) error {
	if c.in.StepIn() != nil {
		return errSyntax
	}
	c.out.WriteString(opening)
	for separator := ""; c.in.Next(); separator = "," {
		c.out.WriteString(separator)
		if err := write(); err != nil {
			return err
		}
	}
	c.out.WriteString(closing)
	if c.in.Err() != nil || c.in.StepOut() != nil {
		return errSyntax
	}
	return nil
}

// members writes the current struct as an object.
func (c *converter) members(write func() error) error {
	if c.in.Type() != ion.StructType || c.in.IsNull() {
		return errShape
	}
	return c.each("{", "}", func() error {
		name, err := c.in.FieldName()
		if err != nil || name == nil || name.Text == nil {
			return errSyntax
		}
		fmt.Fprintf(&c.out, `"%s":`, scan.Escape(*name.Text))
		return write()
	})
}

func (c *converter) attributes(depth int) error {
	return c.members(func() error { return c.value(depth + 1) })
}

// value writes the current value with its type.
func (c *converter) value(depth int) error {
	kind := c.kind()
	if kind == item.Absent || depth > item.MaxDepth+1 {
		return errType
	}
	fmt.Fprintf(&c.out, `{"%s":`, kind)
	var err error
	switch kind {
	case item.M:
		err = c.attributes(depth)
	case item.L:
		err = c.each("[", "]", func() error { return c.value(depth + 1) })
	case item.SS, item.NS, item.BS:
		err = c.each("[", "]", func() error { return c.scalar(setMembers[kind]) })
	default:
		err = c.scalar(kind)
	}
	c.out.WriteByte('}')
	return err
}

// kind returns the DynamoDB type of the current value, or Absent.
func (c *converter) kind() item.Type {
	annotations, err := c.in.Annotations()
	switch {
	case err != nil:
		return item.Absent
	case c.in.IsNull():
		return item.NULL
	case len(annotations) == 0:
		return types[c.in.Type()]
	case len(annotations) == 1 && c.in.Type() == ion.ListType:
		return sets[textOf(&annotations[0])]
	}
	return item.Absent
}

// scalar writes the current value, which must be of that kind, without its type.
func (c *converter) scalar(kind item.Type) error {
	if c.kind() != kind {
		return errType
	}
	text, err := c.text()
	if err != nil {
		return errSyntax
	}
	if kind == item.BOOL || kind == item.NULL {
		c.out.WriteString(text)
	} else {
		fmt.Fprintf(&c.out, `"%s"`, scan.Escape(text))
	}
	return nil
}

// text returns the current scalar as DynamoDB JSON spells it.
func (c *converter) text() (string, error) {
	if c.in.IsNull() {
		return "true", nil
	}
	switch c.in.Type() {
	case ion.DecimalType:
		decimal, err := c.in.DecimalValue()
		if err != nil {
			return "", err
		}
		return plainNumber(decimal), nil
	case ion.IntType:
		whole, err := c.in.BigIntValue()
		return whole.String(), err
	case ion.BlobType:
		content, err := c.in.ByteValue()
		return base64.StdEncoding.EncodeToString(content), err
	case ion.BoolType:
		truth, err := c.in.BoolValue()
		return strconv.FormatBool(err == nil && *truth), err
	default:
		text, err := c.in.StringValue()
		if err != nil {
			return "", err
		}
		return *text, nil
	}
}

// plainNumber writes a number out in full, as an export in JSON does, so that both give the same row.
func plainNumber(decimal *ion.Decimal) string {
	digits, exponent := decimal.CoEx()
	text := fmt.Appendf(nil, "%ve%d", digits, exponent)
	if n, ok := item.ParseNumber(text); ok && n.Whole()+n.Scale() <= maxDigits {
		text = n.AppendPlain(nil)
	}
	return string(text)
}

func textOf(symbol *ion.SymbolToken) string {
	if symbol == nil || symbol.Text == nil {
		return ""
	}
	return *symbol.Text
}

// escapes matches each escape in Ion text, with a surrogate pair as one.
var escapes = regexp.MustCompile(`\\(?:u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|u[dD][89a-fA-F]|.)`)

// pairJoiner replaces the escapes of a surrogate pair by their character, and makes an error of half a pair.
// The library would put U+FFFD for each half, without a word.
type pairJoiner struct {
	lines *bufio.Scanner
	rest  bytes.Buffer
}

func (j *pairJoiner) Read(p []byte) (int, error) {
	if j.rest.Len() == 0 && j.lines.Scan() {
		j.rest.Write(escapes.ReplaceAllFunc(j.lines.Bytes(), joinPair))
		j.rest.WriteByte('\n')
	}
	return j.rest.Read(p)
}

func joinPair(escape []byte) []byte {
	switch len(escape) {
	case len(`\ud834\udd1e`):
		return scan.Text(escape).Decode()
	case len(`\ud8`):
		return []byte(`\u?`)
	}
	return escape
}
