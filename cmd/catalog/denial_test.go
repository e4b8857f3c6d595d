package main

import (
	"io"
	"net/http"
	"testing"

	"github.com/aws/smithy-go"

	"ttlarchive/internal/store/storetest"
)

func TestADenialByGlueNamesItsCause(t *testing.T) {
	const (
		denied        = "AccessDeniedException"
		lakeFormation = "Insufficient Lake Formation permission(s)"
		user          = "User: arn:aws:sts::123456789012:assumed-role/CatalogRole/f is not authorized to perform: "
	)
	for _, c := range []struct{ code, message, advice string }{
		{denied, lakeFormation + ": Required Create Table on db", "LakeFormation=on"},
		{denied, lakeFormation + " on s3://bucket/sessions/data", "LakeFormation=registered"},
		{"GlueEncryptionException", user + "kms:Decrypt", "CatalogKmsKeyArn"},
		{denied, user + "kms:Encrypt", "CatalogKmsKeyArn"},
		{denied, user + "glue:CreateTable", "permissions boundary"},
	} {
		f := newFixture(t)
		f.grantDelay = 0
		f.failGlue("CreateTable", &smithy.GenericAPIError{Code: c.code, Message: c.message})
		f.expect(create, changes{"BucketAccount": "210987654321"}, c.advice, c.message)
	}
}

func TestADenialByAnotherAccountsBucketPointsToItsPolicy(t *testing.T) {
	f := newFixture(t)
	f.grantDelay = 0
	f.s3 = storetest.S3(t, func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(w, "<Error><Code>AccessDenied</Code></Error>")
		})
	}).Client
	f.expect(create, nil, "the bucket's policy", "role of CatalogFunction")
	f.expect(
		create,
		changes{"BucketAccount": "210987654321"},
		"210987654321",
		"ttlarchive policy",
		"docs/guides/company.md",
	)
}

// A rollback takes the key away again, and could then not read what was written with it.
func TestSettingTheBucketsKeyDoesNotRewriteTheManifest(t *testing.T) {
	f := newFixture(t)
	f.expect(create, nil)
	f.expect(update, changes{"Options": "KmsKeyArn"})
	if writes := f.manifestWrites.Load(); writes != 1 {
		t.Errorf("archive.json was written %d times", writes)
	}
}

func TestClearingTheBucketsKeyNeedsAccessToWhatItEncrypted(t *testing.T) {
	f := newFixture(t)
	f.grantDelay = 0
	withKey := changes{"Options": "KmsKeyArn"}
	f.expect(create, withKey)
	f.undecryptable.Store(true)
	f.expect(update, nil, "without KmsKeyArn", "keep it")

	f.undecryptable.Store(false)
	f.expect(update, withKey) // the rollback
	f.expect(update, nil)     // once the key's policy lets the roles in
}

func TestReplacingTheBucketsKeyNeedsAccessToWhatTheOldOneEncrypted(t *testing.T) {
	f := newFixture(t)
	f.grantDelay = 0
	f.expect(create, changes{"Options": "KmsKeyArn", "BucketKey": "old"})
	f.undecryptable.Store(true)
	f.expect(update, changes{"Options": "KmsKeyArn", "BucketKey": "new"}, "another KmsKeyArn", "rotate it")
}
