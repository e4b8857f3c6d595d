package stats_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/archive/stats"
	"ttlarchive/internal/item"
	"ttlarchive/internal/store/storetest"
)

func TestStatsAgreeWithSorting(t *testing.T) {
	stored, random, rows := new(storetest.Memory), rand.New(rand.NewPCG(1, 2)), archivetest.NumberedRows(1, 0, 1234)
	var lags []int64
	for i, row := range rows {
		lag := random.Int64N(200_000)
		switch row.ExpiresAt = row.DeletedAt - item.Time(lag*1000); i % 10 {
		case 0:
			row.ExpiresAt = item.NoTime
		case 1:
			row.Reason = []byte("application")
		default:
			lags = append(lags, lag)
		}
	}
	slices.Sort(lags)
	rank := func(p int) *int64 { return &lags[(len(lags)*p+99)/100-1] }
	noTTL := archivetest.NumberedRows(2, 0, 1)
	noTTL[0].ExpiresAt = item.NoTime
	want := []stats.Day{
		{
			Day:       1,
			Deletions: 1234,
			Files:     2,
			Bytes: archivetest.StoreRows(t, stored, rows[:800]).Size +
				archivetest.StoreRows(t, stored, rows[500:]).Size,
			MedianLag: rank(50),
			P99Lag:    rank(99),
		},
		{Day: 2, Deletions: 1, Files: 1, Bytes: archivetest.StoreRows(t, stored, noTTL).Size},
	}
	got, err := stats.Of(t.Context(), archivetest.Open(t, stored), archive.Query{})
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}
