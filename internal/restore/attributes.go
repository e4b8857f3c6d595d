package restore

import (
	"bytes"
	"encoding/base64"

	"ttlarchive/internal/item"
)

// replicaPrefix starts the attributes in which global tables of version 2017.11.29 keep
// their state. Old values of them break replication.
const replicaPrefix = "aws:rep:"

// removeReplicaAttributes reports whether the item had any.
func removeReplicaAttributes(image *item.Item) bool {
	var paths []item.Path
	for attribute := range image.Root().Members() {
		if name := attribute.Name(); bytes.HasPrefix(name, []byte(replicaPrefix)) {
			paths = append(paths, item.NewPath(string(name)))
		}
	}
	for _, path := range paths {
		image.Remove(path)
	}
	return paths != nil
}

// validBinaries reports whether every binary is base64, which decoding a row does not check.
func validBinaries(v item.Value) bool {
	if v.Type() == item.B {
		_, err := base64.StdEncoding.AppendDecode(nil, v.Text())
		return err == nil
	}
	for member := range v.Members() {
		if !validBinaries(member) {
			return false
		}
	}
	return true
}
