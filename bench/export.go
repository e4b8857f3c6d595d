//go:build unix

package main

import (
	"bytes"
	"crypto/md5"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"

	"github.com/klauspost/compress/gzip"

	"ttlarchive/internal/stream/generate"
)

const (
	exportID     = "01767225600000-0a1b2c3d"
	exportFolder = "AWSDynamoDB/" + exportID
	exportPrefix = "export"
	exportFiles  = 64
)

// An exportEntry is a line of manifest-files.json.
type exportEntry struct {
	Items    int    `json:"itemCount"`
	Checksum []byte `json:"md5Checksum"`
	ETag     string `json:"etag"`
	Key      string `json:"dataFileS3Key"`
}

// writeExport writes the old images of generated events as a full export in DynamoDB JSON.
func writeExport(dir string, options generate.Options) error {
	dir = filepath.Join(dir, exportFolder)
	if err := os.MkdirAll(filepath.Join(dir, "data"), 0o700); err != nil {
		return err
	}
	var manifest bytes.Buffer
	for i := range exportFiles {
		part := options
		part.Records = options.Records*(i+1)/exportFiles - options.Records*i/exportFiles
		part.Seed = options.Seed<<32 | uint64(i)
		content, err := exportFile(part)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("data/%026d.json.gz", i)
		sum := md5.Sum(content)
		entry := exportEntry{
			Items:    part.Records,
			Checksum: sum[:],
			ETag:     fmt.Sprintf("%x-1", sum),
			Key:      path.Join(exportPrefix, exportFolder, name),
		}
		err = errors.Join(writeSynced(filepath.Join(dir, name), content), json.NewEncoder(&manifest).Encode(entry))
		if err != nil {
			return err
		}
	}
	const table = "arn:aws:dynamodb:us-east-1:111122223333:table/Sessions"
	summary := fmt.Appendf(nil, `{"version":"2020-06-30","exportArn":%q,"tableArn":%q,`+
		`"exportTime":"2026-01-01T00:00:00.000Z","s3Bucket":"exports","s3Prefix":%q,"manifestFilesS3Key":%q,`+
		`"itemCount":%d,"outputFormat":"DYNAMODB_JSON"}`,
		table+"/export/"+exportID, table, exportPrefix,
		path.Join(exportPrefix, exportFolder, "manifest-files.json"), options.Records)
	return errors.Join(
		writeSynced(filepath.Join(dir, "manifest-files.json"), manifest.Bytes()),
		writeSynced(filepath.Join(dir, "manifest-summary.json"), summary),
	)
}

// exportFile returns one data file. Its items are shuffled, as a table does not keep them by expiry.
func exportFile(options generate.Options) ([]byte, error) {
	events, err := generate.Events(options)
	if err != nil {
		return nil, err
	}
	var lines [][]byte
	for event := range events {
		for _, record := range bytes.Split(event, []byte(`"OldImage":`))[1:] {
			image, _, _ := bytes.Cut(record, []byte(`,"SequenceNumber":`))
			lines = append(lines, fmt.Appendf(nil, "{\"Item\":%s}\n", image))
		}
	}
	rand.New(rand.NewPCG(options.Seed, 0)).Shuffle(len(lines), func(i, j int) {
		lines[i], lines[j] = lines[j], lines[i]
	})
	var content bytes.Buffer
	w := gzip.NewWriter(&content)
	_, err = w.Write(bytes.Join(lines, nil))
	err = errors.Join(err, w.Close())
	return content.Bytes(), err
}

// writeSynced keeps a file from being written back while a command is timed.
func writeSynced(name string, content []byte) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close())
}
