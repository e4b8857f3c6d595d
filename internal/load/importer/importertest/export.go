// Package importertest makes DynamoDB exports for tests.
package importertest

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"strings"
	"testing/fstest"
	"time"
)

// Folder holds the manifests of every export that Export makes.
const Folder = "AWSDynamoDB/01764590400000-0a1b2c3d"

// Export returns an export of a table, with one data file for each text of JSON lines.
// The files are called 0.json.gz, 1.json.gz and so on.
func Export(table string, incremental bool, texts ...string) fstest.MapFS {
	data := Folder + "/data"
	kind := ""
	if incremental {
		data = "AWSDynamoDB/data"
		kind = `"exportType":"INCREMENTAL_EXPORT","outputView":"NEW_AND_OLD_IMAGES",`
	}
	files := fstest.MapFS{Folder + "/_started": {}}
	var manifest []byte
	items := 0
	for i, text := range texts {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write([]byte(text)) // a buffer cannot fail
		_ = w.Close()
		name := fmt.Sprintf("%s/%d.json.gz", data, i)
		files[name] = &fstest.MapFile{Data: packed.Bytes()}
		sum := md5.Sum(packed.Bytes())
		count := strings.Count(text, "\n")
		items += count
		manifest = fmt.Appendf(manifest, `{"itemCount":%d,"md5Checksum":%q,"dataFileS3Key":%q}`+"\n",
			count, base64.StdEncoding.EncodeToString(sum[:]), "exports/"+name)
	}
	files[Folder+"/manifest-files.json"] = &fstest.MapFile{Data: manifest}
	files[Folder+"/manifest-summary.json"] = &fstest.MapFile{Data: fmt.Appendf(nil,
		`{%s"tableArn":"arn:aws:dynamodb:us-east-1:111122223333:table/%s","itemCount":%d,`+
			`"outputFormat":"DYNAMODB_JSON"}`, kind, table, items)}
	return files
}

// At gives an export its time, which for an incremental one is the start of its window.
func At(export fstest.MapFS, moment time.Time) fstest.MapFS {
	summary := export[Folder+"/manifest-summary.json"]
	member := "exportTime"
	if bytes.Contains(summary.Data, []byte("INCREMENTAL_EXPORT")) {
		member = "exportFromTime"
	}
	summary.Data = fmt.Appendf(nil, `{%q:%q,%s`, member, moment.Format(time.RFC3339), summary.Data[1:])
	return export
}

// Item returns the line of a full export for a session that expires at a Unix time.
func Item(id string, expiresAt int64) string {
	return fmt.Sprintf(`{"Item":{"SessionID":{"S":%q},"ExpiresAt":{"N":"%d"}}}`+"\n", id, expiresAt)
}
