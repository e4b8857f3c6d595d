package tablewrite

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
)

func TestSameItemIgnoresNotationAndOrder(t *testing.T) {
	of := func(value string) Attributes {
		values, err := ToAttributes(itemtest.Decode(t, `{"a":{"L":[{"M":{"b":`+value+`}}]}}`).Root())
		if err != nil {
			t.Fatal(err)
		}
		return values
	}
	for _, test := range [][3]string{
		{`{"N":"1.50E2"}`, `{"N":"150"}`, `{"S":"150"}`},
		{`{"NS":["2.0","1"]}`, `{"NS":["1","2"]}`, `{"NS":["1","3"]}`},
		{`{"SS":["b","a"]}`, `{"SS":["a","b"]}`, `{"SS":["a"]}`},
		{`{"BS":["Ag==",""]}`, `{"BS":["","Ag=="]}`, `{"BS":["","AQ=="]}`},
	} {
		if !SameItem(of(test[0]), of(test[1])) || SameItem(of(test[0]), of(test[2])) {
			t.Errorf("%s is to equal %s, and not %s", test[0], test[1], test[2])
		}
	}
}

func TestTheRateLimitTakesItemsLargerThanTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the clock is simulated
		start := time.Now()
		err := Steady(100).Wait(t.Context(), 395)
		if err != nil || time.Since(start).Round(time.Millisecond) != 3850*time.Millisecond {
			t.Errorf("waited %v: %v", time.Since(start), err)
		}
	})
}

func TestWriteUnits(t *testing.T) {
	for bytes, want := range map[int]int{0: 1, 1000: 1, 1030: 2, 399 << 10: 400} {
		got := Units(item.Keys(item.Scalar{Name: "a", Type: item.S, Text: []byte(strings.Repeat("x", bytes))}))
		if got != want {
			t.Errorf("%d bytes: got %d, want %d", bytes, got, want)
		}
	}
}
