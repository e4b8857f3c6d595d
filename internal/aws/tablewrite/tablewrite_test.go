package tablewrite

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
)

func TestSameItemIgnoresNotationAndOrder(t *testing.T) {
	of := func(value string) livetable.Attributes {
		values, err := livetable.ToAttributes(itemtest.Decode(t, `{"a":{"L":[{"M":{"b":`+value+`}}]}}`).Root())
		if err != nil {
			t.Fatal(err)
		}
		return values
	}
	for _, test := range [][3]string{
		{`{"N":"1.50E2"}`, `{"N":"150"}`, `{"S":"150"}`},
		{`{"NS":["2.0","1"]}`, `{"NS":["1","2"]}`, `{"NS":["1","3"]}`},
		{`{"B":""}`, `{"B":""}`, `{"S":""}`},
		{`{"L":[]}`, `{"L":[]}`, `{"M":{}}`},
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

func TestAYieldingPaceHalvesAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pace := Yielding(1000)
		unitsInASecond := func() (units int) {
			for start := time.Now(); time.Since(start) < time.Second; units++ {
				_ = pace.Wait(t.Context(), 1)
			}
			return units
		}
		unitsInASecond()
		for range 100 { // one spell of throttling fails many requests
			pace.Throttled()
		}
		if got := unitsInASecond(); got < 450 || got > 550 {
			t.Errorf("after throttling: %d units", got)
		}
		for range 10 {
			unitsInASecond()
		}
		if got := unitsInASecond(); got < 990 || got > 1010 {
			t.Errorf("after the recovery: %d units", got)
		}
	})
}

func TestCarefulRatesGoByTheSmallestCapacity(t *testing.T) {
	const table = `"ProvisionedThroughput":{"ReadCapacityUnits":400,"WriteCapacityUnits":200}`
	const onDemand = `"ProvisionedThroughput":{"ReadCapacityUnits":0,"WriteCapacityUnits":0}`
	for description, want := range map[string][2]int{
		table:    {100, 50},
		onDemand: {0, 0},
		table + `,"GlobalSecondaryIndexes":[{"ProvisionedThroughput":{"WriteCapacityUnits":2}}]`: {100, 1},
		onDemand + `,"OnDemandThroughput":{"MaxReadRequestUnits":-1,"MaxWriteRequestUnits":80}`:  {0, 20},
	} {
		var described types.TableDescription
		if err := json.Unmarshal([]byte("{"+description+"}"), &described); err != nil {
			t.Fatal(err)
		}
		if read, write := CarefulRates(&described); [2]int{read, write} != want {
			t.Errorf("%s: got %d and %d, want %v", description, read, write, want)
		}
	}
}
