//go:build unix

package main

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A shop is a table of single-table design: its customers' sessions, carts, orders and tickets.
type shop struct {
	*inventor
	customers int
}

var shopKeys = []string{"--partition-key", "PK", "--sort-key", "SK"}

const (
	shopOpens     = 1_735_689_600 // 2025-01-01
	secondsPerDay = int(24 * time.Hour / time.Second)
)

func newShop(rows int) *shop {
	random := rand.NewChaCha8([32]byte{})
	return &shop{inventor: &inventor{Rand: rand.New(random), bytes: random}, customers: 1 + rows/5}
}

func text(name, pattern string, args ...any) string {
	return `"` + name + `":{"S":"` + fmt.Sprintf(pattern, args...) + `"}`
}

func number(name string, n int) string { return fmt.Sprintf(`"%s":{"N":"%d"}`, name, n) }

func (s *shop) word(words string) string {
	options := strings.Fields(words)
	return options[s.IntN(len(options))]
}

// item returns the keys and the whole image of an item, without their braces.
func (s *shop) item(expiresAt int) (keys, image string) {
	customer := s.IntN(s.customers)
	kind := s.word("session session session session session cart cart order order ticket")
	keys = text("PK", "CUSTOMER#%07d", customer) + "," + text("SK", "%s#%x", strings.ToUpper(kind), s.random(8))
	attributes := []string{
		keys, text("Type", "%s", kind), text("Email", "user%d@example.com", customer),
		number("CreatedAt", expiresAt-s.IntN(30*secondsPerDay)), number(ttlAttribute, expiresAt),
	}
	switch kind {
	case "session":
		attributes = append(attributes, text("Address", "10.%d.%d.%d", s.IntN(256), s.IntN(256), s.IntN(256)),
			text("Device", "%s", s.word("laptop phone tablet")), number("PageViews", s.IntN(60)))
	case "ticket":
		attributes = append(attributes, text("State", "%s", s.word("open waiting closed")),
			text("Subject", "The %s %s", s.word("parcel invoice refund lamp"), s.word("is-late is-wrong broke")))
	default:
		attributes = append(attributes, s.lines(), number("Total", s.IntN(500)))
		address := text("City", "%s", s.word("Oslo Lyon Porto Graz")) + "," + text("Zip", "%05d", s.IntN(1e5))
		attributes = append(attributes, `"Ship":{"M":{`+address+"}}")
	}
	return keys, strings.Join(attributes, ",")
}

func (s *shop) lines() string {
	lines := make([]string, 1+s.IntN(4))
	for i := range lines {
		lines[i] = `{"M":{` + text("Sku", "SKU-%04d", s.IntN(5000)) + "," + number("Quantity", 1+s.IntN(3)) + "}}"
	}
	return `"Lines":{"L":[` + strings.Join(lines, ",") + "]}"
}

// records returns a line for each of the deletions from first to end, of a total that is spread over some days.
func (s *shop) records(first, end, total, days int) (lines []byte) {
	for i := first; i < end; i++ {
		deletedAt := shopOpens + i*days*secondsPerDay/total
		keys, image := s.item(deletedAt - s.IntN(7200))
		lines = fmt.Appendf(lines, `{"eventID":"%x","eventName":"REMOVE","awsRegion":"eu-west-1",`+
			`"userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"},"dynamodb":{"Keys":{%s},`+
			`"OldImage":{%s},"ApproximateCreationDateTime":%d,"SequenceNumber":"%d00000000%011d"}}`+"\n",
			s.random(16), keys, image, deletedAt, 4_100_000+i, s.Int64N(1e11))
	}
	return lines
}

// input returns a directory that write has filled. With -keep, an earlier run may have done so.
func (s *session) input(name string, rows int, write func(dir string) error) (string, error) {
	dir := filepath.Join(s.inputs, fmt.Sprintf("%s-%d", name, rows))
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	unfinished := dir + ".unfinished"
	discard(unfinished)
	if err := os.MkdirAll(unfinished, 0o700); err != nil {
		return "", err
	}
	if err := write(unfinished); err != nil {
		return "", err
	}
	return dir, os.Rename(unfinished, dir)
}

// writeShop stores the shop's deletions of some days, with a run of ingest for each batch.
// Every 50th batch is delivered again, as part of another.
func (s *session) writeShop(ctx context.Context, archive string, rows, days, batches int) error {
	table := newShop(rows)
	ingest := append([]string{s.ttlarchive, "ingest", "-", "--archive", archive}, shopKeys...)
	var again []byte
	for i := range batches {
		records := table.records(i*rows/batches, (i+1)*rows/batches, rows, days)
		if _, err := execute(ctx, append(again, records...), ingest...); err != nil {
			return err
		}
		again = nil
		if i%50 == 0 {
			again = records
		}
	}
	return nil
}

// writeExport writes the data files of an export, whose items expired in the course of a year.
func writeExport(dir string, rows int) error {
	const files = 8
	table := newShop(rows)
	for i := range files {
		file, err := os.Create(filepath.Join(dir, fmt.Sprintf("%d.json.gz", i)))
		if err != nil {
			return err
		}
		packed := gzip.NewWriter(file)
		lines := bufio.NewWriter(packed)
		for range (i+1)*rows/files - i*rows/files {
			_, image := table.item(shopOpens + table.IntN(365*secondsPerDay))
			_, _ = lines.WriteString(`{"Item":{` + image + "}}\n") // Flush has the error.
		}
		if err := errors.Join(lines.Flush(), packed.Close(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
