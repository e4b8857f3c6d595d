package item_test

import (
	"bytes"
	"cmp"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
)

func TestNumbersAgreeWithBig(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	texts := strings.Fields(`0 -0 0.00 0e9 +5 .5 5. 007 100 -0.001 1E-130 9.9999999999999999999999999999999999999E+125
		9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809 -9223372036854775807.5`)
	for range 2000 {
		texts = append(texts, itemtest.Number(r))
	}
	for _, text := range texts {
		n, ok := item.ParseNumber([]byte(text))
		want, _ := new(big.Rat).SetString(text)
		places, _ := want.FloatPrec()
		if got := string(n.AppendPlain(nil)); !ok || got != want.FloatString(places) || n.Scale() != places {
			t.Fatalf("%s: got %s with scale %d, %t", text, got, n.Scale(), ok)
		}
		for _, scale := range []int{-3, 0, 3, 20} {
			power, _ := new(big.Rat).SetString("1e" + big.NewInt(int64(scale)).String())
			scaled := power.Mul(power, want)
			floor := new(big.Int).Div(scaled.Num(), scaled.Denom())
			fits := len(strings.TrimPrefix(new(big.Int).Quo(scaled.Num(), scaled.Denom()).String(), "-")) <= 38
			high, low, ok := n.Int128(scale)
			got := new(big.Int).Lsh(big.NewInt(high), 64)
			got.Add(got, new(big.Int).SetUint64(low))
			if ok != fits || ok && got.Cmp(floor) != 0 {
				t.Fatalf("%s: Int128(%d) = %v, %t; want %v", text, scale, got, ok, floor)
			}
			if got, ok := n.Int64(scale); ok != floor.IsInt64() || ok && got != floor.Int64() {
				t.Fatalf("%s: Int64(%d) = %v, %t; want %v", text, scale, got, ok, floor)
			}
		}
	}
}

func TestNotNumbers(t *testing.T) {
	for _, text := range []string{
		"", "-", ".", "e5", "1e", "1e+", "1e1001", "1e-1001", " 1", "1 ", "0x10", "1_0", "NaN", "--1", "1.2.3", "1e1.5",
	} {
		if _, ok := item.ParseNumber([]byte(text)); ok {
			t.Errorf("%q was accepted", text)
		}
	}
}

func formatTime(at item.Time) string {
	if at == item.NoTime {
		return "none"
	}
	return string(at.AppendRFC3339(nil))
}

func TestEpochs(t *testing.T) {
	for text, want := range map[string]string{
		"1700000000":       "2023-11-14T22:13:20Z",
		"1.7E9":            "2023-11-14T22:13:20Z",
		"1700000000.1239":  "2023-11-14T22:13:20.123Z",
		"1700000000123":    "2023-11-14T22:13:20.123Z",
		"1700000000123999": "2023-11-14T22:13:20.123Z",
		"-0.0001":          "1969-12-31T23:59:59.999Z",
		"-62135596800":     "0001-01-01T00:00:00Z",
		"-62135596801":     "none",
		"1e30":             "none",
	} {
		n, _ := item.ParseNumber([]byte(text))
		if got := formatTime(n.Epoch(n.EpochUnit())); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestISO8601(t *testing.T) {
	for _, c := range []struct {
		text, want string
		ok         bool
	}{
		{"2026-12-25", "2026-12-25T00:00:00Z", true},
		{"2026-12-25 10:30:00", "2026-12-25T10:30:00Z", true},
		{"2026-12-25T10:30:00.5+01:00", "2026-12-25T09:30:00.5Z", true},
		{"2026-12-25T10:30:00-0130", "2026-12-25T12:00:00Z", true},
		{"2026-12-25T10:30Z", "2026-12-25T10:30:00Z", true},
		{"20261225T103000Z", "2026-12-25T10:30:00Z", true},
		{"2026-12-25T10:30:00.123456Z", "2026-12-25T10:30:00.123Z", true},
		{"1969-12-31T23:59:59.999999999Z", "1969-12-31T23:59:59.999Z", true},
		{"0000-01-01", "none", false},
		{"2026-02-30", "none", false},
		{"yesterday noon", "none", false},
	} {
		if at, ok := item.ParseISO8601(c.text); formatTime(at) != c.want || ok != c.ok {
			t.Errorf("%s: got %s, %t", c.text, formatTime(at), ok)
		}
	}
}

func TestNumbersCompareByValue(t *testing.T) {
	rising := [][]string{
		{"-1E2", "-100"}, {"-99.99"}, {"-2"}, {"-0.01"}, {"0", "-0.0", "0E5"}, {"1E-130"}, {"0.1", ".10"}, {"9"},
		{"10", "010", "1e1"}, {"12345678901234567890123456789012345678"}, {"12345678901234567890123456789012345679"},
	}
	for i, equal := range rising {
		for j, others := range rising {
			a, _ := item.ParseNumber([]byte(equal[0]))
			b, _ := item.ParseNumber([]byte(others[len(others)-1]))
			if got := a.Compare(b); got != cmp.Compare(i, j) {
				t.Errorf("%s against %s gives %d", equal[0], others[len(others)-1], got)
			}
		}
	}
}

func TestOrderedBytesAgreeWithCompare(t *testing.T) {
	texts := strings.Fields("0 -0.0 1 1.0 1.5 1.05 10 9 .5 .05 1e-130 1e126 100.001 -1 -1.5 -1.05 -10 -9 -.5 -1e-130")
	for _, first := range texts {
		for _, second := range texts {
			a, _ := item.ParseNumber([]byte(first))
			b, _ := item.ParseNumber([]byte(second))
			if got := bytes.Compare(a.AppendOrdered(nil), b.AppendOrdered(nil)); got != a.Compare(b) {
				t.Errorf("%s against %s is %d, want %d", first, second, got, a.Compare(b))
			}
		}
	}
}
