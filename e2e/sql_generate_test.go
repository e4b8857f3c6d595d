//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// The pools are small, so that a filter often meets a value that is equal to its own, or nearly so.
var (
	numberPool = []string{
		"0", "-0.0", "1", "1.0", "2", "3", "10", "1E1", "0.5", "5e-1", "-1", "-1.5", "-10", "100", "99.99", "100.005",
		"0.99999999999999999999999999999999999999", "1.0000000000000000000000000000000000001",
		"99999999999999999999999999999999999999", "99999999999999999999999999999999999998",
		"-0.12345678901234567890123456789012345678", "-0.12345678901234567890123456789012345679",
		"9.9E+125", "1E-130", "-1E-130", "9223372036854775807", "9223372036854775808", "-9223372036854775808",
		"1796116447", "1796116447.1239", "-1.0005", "1796116447123", "253402300799999", "253402300800000",
		"1796116447123456", "1796116447123456789",
	}
	stringPool = []string{
		"", "a", "ab", "b", "1", "1:", ":", "true", "null", "AQI=", "it's", `q"\`, "%_", "é", "\ufffd",
		"🚲", "a\n\x1b",
		"' OR 1=1 --", "[1,]", `{"a":NaN}`, `{"a":1} x`, "\n [1, \"a\"]",
		`{"a":1e400,"b":1e1001}`, `{"\u0061":"\u0061"}`,
	}
	timePool = []string{
		"2026-12-25", "2026-02-30", "2026-12-25T09:30:00Z", "2026-12-25 9:30:01,98765-02:30", "2026-12-25T24:00:00",
		"2026-12-25T09:30", "2026-12-25T09:30+01:00", "2026-12-25T09:30+01", "20261225T093000.5+0100",
		"2026-12-25T09:30:00+01", "0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59.9999Z", "1969-12-31T23:59:59.9999",
	}
	namePool = []string{"a", "a", "a", "b", "b", "0", "*", `o'd"d/~.\`}
)

// inventor makes up items and filters.
type inventor struct{ *rand.Rand }

func (g inventor) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// value returns a value as DynamoDB JSON, and as plain JSON for use inside a string.
func (g inventor) value(depth int) (typed row, plain json.RawMessage) {
	kinds := []string{"S", "S", "N", "N", "N", "B", "BOOL", "NULL", "SS", "NS", "BS"}
	if depth > 0 {
		kinds = append(kinds, "M", "M", "M", "M", "L", "L", "L", "L", "JSON", "JSON", "JSON")
	}
	switch kind := g.pick(kinds...); kind {
	case "S":
		text := g.pick(stringPool...)
		return row{kind: text}, mustMarshal(text)
	case "N":
		number := g.pick(numberPool...)
		return row{kind: number}, json.RawMessage(number)
	case "B":
		return row{kind: g.pick("AQI=", "AQ==", "")}, json.RawMessage("1")
	case "BOOL":
		truth := g.IntN(2) == 0
		return row{kind: truth}, mustMarshal(truth)
	case "NULL":
		return row{kind: true}, json.RawMessage("null")
	case "SS":
		return row{kind: []string{"set", g.pick(stringPool...)}}, json.RawMessage("[]")
	case "NS":
		return row{kind: []string{"77", g.pick(numberPool...)}}, json.RawMessage("{}")
	case "BS":
		return row{kind: []string{"AQI=", "AQID"}}, json.RawMessage(`"a"`)
	case "M":
		members, plain := g.members(depth - 1)
		return row{kind: members}, plain
	case "L":
		elements := make([]row, g.IntN(4))
		plains := make([]json.RawMessage, len(elements))
		for i := range elements {
			elements[i], plains[i] = g.value(depth - 1)
		}
		return row{kind: elements}, mustMarshal(plains)
	default:
		_, plain := g.value(depth)
		return row{"S": string(plain)}, mustMarshal(string(plain))
	}
}

func (g inventor) members(depth int) (typed row, plain json.RawMessage) {
	typed = row{}
	plains := map[string]json.RawMessage{}
	for range 5 {
		name := g.pick(namePool...)
		typed[name], plains[name] = g.value(depth)
	}
	return typed, mustMarshal(plains)
}

func mustMarshal[Value string | bool | []json.RawMessage | map[string]json.RawMessage](value Value) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

// records returns deletions whose event ids are their positions. Some have no old image.
func (g inventor) records(count int) []row {
	records := make([]row, count)
	for i := range records {
		keys := row{"pk": row{"S": "a" + g.pick(stringPool...)}, "sk": row{"N": g.pick(numberPool...)}}
		deleted := yesterday.Add(time.Duration(g.IntN(3)) * time.Second)
		change := row{"ApproximateCreationDateTime": deleted.Unix(), "SequenceNumber": fmt.Sprint(i + 1), "Keys": keys}
		if i%20 > 0 {
			image, _ := g.members(2)
			image["pk"] = keys["pk"]
			image["sk"] = keys["sk"]
			image["n"] = row{"N": numberPool[i%len(numberPool)]}
			image["t"] = row{"S": timePool[i%len(timePool)]}
			change["OldImage"] = image
		}
		records[i] = expiry("", deleted)
		records[i]["eventID"] = fmt.Sprint(i)
		records[i]["dynamodb"] = change
	}
	return records
}

func (g inventor) path() string {
	name := func() string { return `"` + strings.ReplaceAll(g.pick(namePool...), `"`, `""`) + `"` }
	if g.IntN(6) == 0 {
		return g.pick("pk", "sk", "n")
	}
	steps := []string{name()}
	for range g.IntN(3) {
		steps = append(steps, g.pick("."+name(), "."+name(), "[*]", "[*]", "[0]", "[1]"))
	}
	return strings.Join(steps, "")
}

func (g inventor) filter(depth int) string {
	text := func() string { return sqlString(g.pick(stringPool...)) }
	number := func() string { return g.pick(numberPool...) }
	constant := func() string { return g.pick(text(), text(), number(), number(), "true", "null") }
	operator := g.pick(" = ", " <> ", " < ", " <= ", " > ", " >= ")
	if depth > 0 && g.IntN(3) > 0 {
		return g.pick("", "NOT ") + "(" + g.filter(depth-1) + g.pick(" AND ", " OR ", " OR ") + g.filter(depth-1) + ")"
	}
	path := g.path()
	texts := []string{g.pick(stringPool...), g.pick(stringPool...)}
	numbers := []string{number(), number()}
	slices.SortFunc(numbers, func(a, b string) int {
		left, _ := new(big.Rat).SetString(a)
		right, _ := new(big.Rat).SetString(b)
		return left.Cmp(right)
	})
	return g.pick("", "", "NOT ") + g.pick(
		path+operator+number(),
		path+operator+number(),
		path+operator+text(),
		path+g.pick(" = ", " <> ")+g.pick("true", "false", "null"),
		path+" BETWEEN "+numbers[0]+" AND "+numbers[1],
		path+" BETWEEN "+sqlString(slices.Min(texts))+" AND "+sqlString(slices.Max(texts)),
		path+" IN ["+constant()+", "+constant()+", "+constant()+"]",
		path+g.pick(" IS MISSING", " IS NOT MISSING", " IS NULL", " IS NOT NULL"),
		"size("+path+")"+operator+g.pick("0", "1", "2", "4", "1.5", "'1'"),
		"begins_with("+path+", "+text()+")",
		"contains("+path+", "+g.pick(constant(), "77", "'set'", "'AQI='", "'a'")+")",
		"attribute_type("+path+", '"+g.pick("S", "N", "B", "BOOL", "NULL", "M", "L", "SS", "NS", "BS")+"')")
}
