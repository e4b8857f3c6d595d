//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"golang.org/x/sync/errgroup"
)

const (
	bucketLatency = 25 * time.Millisecond
	unmergedFiles = 50
	serveToken    = "a-token-for-the-benchmark-only"
)

// An archivedItem is what a GetItem must return.
type archivedItem struct{ keys, image json.RawMessage }

// A servedShop is the shop's archive in a bucket that answers after bucketLatency.
type servedShop struct {
	*session
	bucket *httptest.Server
	items  []archivedItem
	client *http.Client
	url    string // of serve
}

func serveSuite(ctx context.Context, s *session) error {
	backend := s3mem.New()
	if err := backend.CreateBucket("bench"); err != nil {
		return err
	}
	s3 := gofakes3.New(backend).Server()
	bucket := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(bucketLatency)
		s3.ServeHTTP(w, r)
	}))
	bucket.Config.ErrorLog = log.New(io.Discard, "", 0) // Gofakes3 complains of each request that is given up.
	bucket.Start()
	defer bucket.Close()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	served := &servedShop{session: s, bucket: bucket, client: client}
	if err := served.fill(ctx); err != nil {
		return err
	}
	return served.measure(ctx)
}

// command works on the bucket, and can reach nothing else. Gofakes3 sends a whole object's checksum with a part.
func (s *servedShop) command(args ...string) []string {
	return slices.Concat([]string{"env", "-i"}, confinedTo(s.bucket.URL), []string{
		"AWS_RESPONSE_CHECKSUM_VALIDATION=when_required", "TTL_ARCHIVE_TOKEN=" + serveToken, "HOME=" + s.dir,
		s.ttlarchive, "--archive", "s3://bench",
	}, args)
}

// fill stores a compacted year, and then the files that are not merged yet.
func (s *servedShop) fill(ctx context.Context) error {
	const days, rowsOfAFile, mergedBatches = 365, 100, 5
	merged := s.scaled(1_000_000)
	total := merged + unmergedFiles*rowsOfAFile
	table := newShop(total)
	deliver := func(first, end int) error {
		records := table.records(first, end, total, days)
		_, err := execute(ctx, records, s.command(append([]string{"ingest", "-"}, shopKeys...)...)...)
		return errors.Join(err, s.sample(records))
	}
	for i := range mergedBatches {
		if err := deliver(i*merged/mergedBatches, (i+1)*merged/mergedBatches); err != nil {
			return err
		}
	}
	if _, err := execute(ctx, nil, s.command("compact")...); err != nil {
		return err
	}
	for first := merged; first < total; first += rowsOfAFile {
		if err := deliver(first, first+rowsOfAFile); err != nil {
			return err
		}
	}
	rand.Shuffle(len(s.items), func(i, j int) { s.items[i], s.items[j] = s.items[j], s.items[i] })
	return nil
}

// sample notes one in 20 of some records' items, and others in each run.
func (s *servedShop) sample(records []byte) error {
	for line := range bytes.Lines(records) {
		if rand.IntN(20) > 0 {
			continue
		}
		var record struct {
			Dynamodb struct{ Keys, OldImage json.RawMessage }
		}
		if err := json.Unmarshal(line, &record); err != nil {
			return err
		}
		s.items = append(s.items, archivedItem{keys: record.Dynamodb.Keys, image: record.Dynamodb.OldImage})
	}
	return nil
}

func (s *servedShop) measure(ctx context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := listener.Addr().String()
	s.url = "http://" + address + "/" + serveToken
	if err := listener.Close(); err != nil {
		return err
	}
	stop, err := start(ctx, s.command("serve", "--listen", address)...)
	if err != nil {
		return err
	}
	loadErr := s.load(ctx)
	o, err := stop()
	fmt.Printf("\nserve peaked at %s, and took %s of CPU.\n", megabytes(o.PeakBytes), seconds(o.CPU))
	return errors.Join(loadErr, err)
}

func (s *servedShop) load(ctx context.Context) error {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if err := s.getItem(ctx, s.items[0]); err == nil {
			break
		} else if time.Since(began) > 10*time.Second {
			return err
		}
	}
	printHead("Work", "Requests a second", "Median", "99th percentile")
	if err := errors.Join(s.pace(ctx, "`GetItem`, warming up", 100, 500, s.getItem),
		s.pace(ctx, "`Query` of a customer", 50, 250, s.query)); err != nil {
		return err
	}
	if err := s.getBeside(ctx, "compact"); err != nil {
		return err
	}
	return s.getBeside(ctx, "compact", "--rewrite")
}

// getBeside sends 500 GetItems a second for 20 seconds, and runs a command from the fifth on.
func (s *servedShop) getBeside(ctx context.Context, args ...string) error {
	work := "`GetItem`, beside `" + strings.Join(args, " ") + "`"
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.pace(ctx, work, 500, 10_000, s.getItem) })
	group.Go(func() error {
		time.Sleep(5 * time.Second)
		_, err := execute(ctx, nil, s.command(args...)...)
		return err
	})
	return group.Wait()
}

// pace sends requests at a fixed rate, however slow the answers are, and times each from when it was due.
func (s *servedShop) pace(
	ctx context.Context, work string, perSecond, count int, ask func(context.Context, archivedItem) error,
) error {
	times := make([]time.Duration, count)
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for i := 0; i < count && ctx.Err() == nil; i++ {
		due := began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))
		time.Sleep(time.Until(due))
		wanted := s.items[0]
		s.items = append(s.items[1:], wanted)
		group.Go(func() error {
			err := ask(ctx, wanted)
			times[i] = time.Since(due)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%s: %w", work, err)
	}
	slices.Sort(times)
	printRow(work, fmt.Sprintf("%.0f", float64(count)/time.Since(began).Seconds()),
		fmt.Sprintf("%d ms", times[count/2].Milliseconds()), fmt.Sprintf("%d ms", times[count*99/100].Milliseconds()))
	return nil
}

func (s *servedShop) getItem(ctx context.Context, wanted archivedItem) error {
	return s.call(ctx, "GetItem", `"Key":`+string(wanted.keys), wanted)
}

func (s *servedShop) query(ctx context.Context, wanted archivedItem) error {
	var keys struct{ PK json.RawMessage }
	if err := json.Unmarshal(wanted.keys, &keys); err != nil {
		return err
	}
	condition := `"KeyConditionExpression":"PK = :pk","ExpressionAttributeValues":{":pk":` + string(keys.PK) + "}"
	return s.call(ctx, "Query", condition, wanted)
}

// call fails unless the reply has the wanted item.
func (s *servedShop) call(ctx context.Context, operation, members string, wanted archivedItem) error {
	body := strings.NewReader(`{"TableName":"Shop",` + members + "}")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, body)
	if err != nil {
		return err
	}
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+operation)
	request.Header.Set("Content-Type", "application/x-amz-json-1.0")
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	var reply struct {
		Item  map[string]any
		Items []map[string]any
	}
	var want map[string]any
	if err := errors.Join(err, json.Unmarshal(text, &reply), json.Unmarshal(wanted.image, &want)); err != nil {
		return err
	}
	isWanted := func(got map[string]any) bool { return reflect.DeepEqual(got, want) }
	if !slices.ContainsFunc(append(reply.Items, reply.Item), isWanted) {
		return fmt.Errorf("%s lacks %s: %s", operation, wanted.keys, text)
	}
	return nil
}
