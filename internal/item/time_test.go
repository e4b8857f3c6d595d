package item

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestTimesPrintAsTheStandardLibraryPrintsThem(t *testing.T) {
	const year10000 = 253402300800_000
	random := rand.New(rand.NewPCG(1, 2))
	times := []int64{-1, 0, 1, 10, 100, 10_000, year10000 - 1, year10000}
	for range 2000 {
		millis := random.Int64N(year10000) - year10000/8
		times = append(times, millis, millis/100*100, millis/1000*1000)
	}
	for day := range int64(150 * 366) { // with the leap day of 2000, and without one in 2100
		times = append(times, day*24*60*60*1000)
	}
	for _, millis := range times {
		want := "10" + time.UnixMilli(millis).UTC().Format(time.RFC3339Nano)
		if got := string(Time(millis).AppendRFC3339([]byte("10"))); got != want {
			t.Fatalf("%d is %s, want %s", millis, got, want)
		}
	}
}
