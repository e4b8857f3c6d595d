//go:build e2e

package e2e

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// access is one thing that IAM is asked about a request.
type access struct {
	principal string // the logical id of a role or a managed policy
	action    string
	// resource names a place of the stack, such as {table}: see stackPlaces. For S3 it is the bucket and the key, or
	// the prefix of a listing, until recorder.accesses has seen which archive that is.
	resource string
}

func (a access) String() string { return a.principal + " " + a.action + " " + a.resource }

// recorder keeps the requests that the programs under test send to any stand-in.
type recorder struct {
	mu       sync.Mutex
	fronts   map[[2]string]string // by principal and target
	seen     map[access]bool
	archives map[string]bool // the bucket and the prefix, ending in a slash
	problems map[string]bool
}

var recording = recorder{
	fronts: map[[2]string]string{}, seen: map[access]bool{}, archives: map[string]bool{}, problems: map[string]bool{},
}

// as returns a program's variables, with each endpoint replaced by one that records its requests as the principal's.
func (r *recorder) as(principal string, env []string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	env = slices.Clone(env)
	for i, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if archive, inS3 := strings.CutPrefix(value, "s3://"); inS3 && name == "ARCHIVE_URL" {
			r.archives[path.Clean(archive)+"/"] = true
		}
		if strings.HasPrefix(name, "AWS_ENDPOINT_URL") {
			key := [2]string{principal, value}
			if r.fronts[key] == "" {
				r.fronts[key] = httptest.NewServer(r.handler(principal, forwardTo(value))).URL
			}
			env[i] = name + "=" + r.fronts[key]
		}
	}
	return env
}

func forwardTo(address string) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = strings.TrimPrefix(address, "http://")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { // such as a caller that was killed
			w.WriteHeader(http.StatusBadGateway)
		},
	}
}

// statusWriter notes the status of a reply.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (r *recorder) handler(principal string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		accesses, err := accessesOf(request)
		r.add(principal, accesses, err)
		reply := &statusWriter{ResponseWriter: w}
		next.ServeHTTP(reply, request)
		// S3 calls an object missing only to those who may list the whole bucket. Others get AccessDenied.
		if reply.status == http.StatusNotFound && len(accesses) == 1 && accesses[0].action == "s3:GetObject" {
			bucket, _, _ := strings.Cut(accesses[0].resource, "/")
			r.add(principal, []access{{action: "s3:ListBucket", resource: bucket}}, nil)
		}
	})
}

func (r *recorder) add(principal string, accesses []access, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.problems[principal+": "+err.Error()] = true
	}
	for _, a := range accesses {
		a.principal = principal
		r.seen[a] = true
		if archive, isManifest := strings.CutSuffix(a.resource, "/archive.json"); isManifest {
			r.archives[archive+"/"] = true
		}
	}
}

// serial matches what differs between the names of like objects: dates, counters, hashes and UUIDs.
var serial = regexp.MustCompile(`[A-Za-z]*\d[\w-]*`)

// accesses returns each kind of access so far, as if all tests had used one stack.
func (r *recorder) accesses() ([]access, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kinds := map[access]bool{}
	for a := range r.seen {
		if strings.HasPrefix(a.action, "s3:") {
			a.resource = serial.ReplaceAllString(r.place(a.resource), "0")
		}
		kinds[a] = true
	}
	var err error
	for problem := range r.problems {
		err = errors.Join(err, errors.New(problem))
	}
	return slices.Collect(maps.Keys(kinds)), err
}

// place takes any archive for the stack's, and any bucket that holds none for its failure bucket.
func (r *recorder) place(bucketAndKey string) string {
	for end := len(bucketAndKey); end > 0; end-- {
		if r.archives[bucketAndKey[:end]] {
			return "{archive}/" + bucketAndKey[end:]
		}
	}
	bucket, _, _ := strings.Cut(bucketAndKey, "/")
	rest := strings.TrimPrefix(bucketAndKey, bucket)
	for archive := range r.archives {
		if strings.HasPrefix(archive, bucket+"/") {
			return "{bucket}" + rest
		}
	}
	return "{failures}" + rest
}

// resources says which place of the stack a service or an action is about. Add a line for a new service.
var resources = map[string]string{
	"cloudformation": "{stack}",
	"cloudwatch":     "*",
	"dynamodb":       "{table}",
	"kinesis":        "{stream}",
	"kms":            "{tableKey}",
	"lambda":         "{mapping}",
	"logs":           "{logs}Archiver:*",
	"sns":            "{topic}",
	"states":         "{machine}",

	"dynamodb:GetRecords":            "{stream}",
	"dynamodb:GetShardIterator":      "{stream}",
	"dynamodb:ListTables":            "*",
	"lambda:ListEventSourceMappings": "*",
	"lambda:InvokeFunction":          "{worker}",
	"states:DescribeExecution":       "{execution}:job",
	"states:StopExecution":           "{execution}:job",
}

var signedFor = regexp.MustCompile(`/([\w-]+)/aws4_request`)

// accessesOf tells which rights a request needs. One that it does not know is an error.
func accessesOf(r *http.Request) ([]access, error) {
	scope := signedFor.FindStringSubmatch(r.Header.Get("Authorization"))
	if scope == nil {
		return nil, fmt.Errorf("%s %s is not signed", r.Method, r.URL)
	}
	service := strings.Replace(scope[1], "monitoring", "cloudwatch", 1)
	if service == "s3" {
		return s3Accesses(r)
	}
	action := service + ":" + operationOf(r)
	switch {
	case action == "sts:GetCallerIdentity": // It needs no right.
		return nil, nil
	case action == "cloudformation:DescribeStacks" && !formOf(r).Has("StackName"):
		return []access{
			{action: action, resource: "{anyStack}"},
			{action: "cloudformation:ListStacks", resource: "*"},
		}, nil
	case service == "glue":
		return glueAccesses(r, action)
	case resources[action] != "":
		return []access{{action: action, resource: resources[action]}}, nil
	case resources[service] != "":
		return []access{{action: action, resource: resources[service]}}, nil
	}
	return nil, fmt.Errorf("the test does not know what %s is about: add it to resources", action)
}

func operationOf(r *http.Request) string {
	_, target, isJSON := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	last := path.Base(r.URL.Path)
	switch {
	case isJSON:
		return target
	case strings.Contains(r.URL.Path, "/operation/"): // CBOR
		return last
	case last == "invocations":
		return "InvokeFunction"
	case last == "event-source-mappings" && r.Method == http.MethodGet:
		return "ListEventSourceMappings"
	case strings.Contains(r.URL.Path, "/event-source-mappings/") && r.Method == http.MethodGet:
		return "GetEventSourceMapping"
	}
	return formOf(r).Get("Action")
}

var tablePrefix = regexp.MustCompile(`^\w*deletions`)

// A request about a table needs the right on its database and on the catalog too.
func glueAccesses(r *http.Request, action string) ([]access, error) {
	var request struct {
		Name       string
		TableInput struct{ Name string }
	}
	err := json.Unmarshal(peek(r), &request)
	table := tablePrefix.ReplaceAllLiteralString(request.Name+request.TableInput.Name, "{view}")
	return []access{
		{action: action, resource: "{catalog}"},
		{action: action, resource: "{database}"},
		{action: action, resource: table},
	}, err
}

// s3Accesses knows the requests that the product sends, in path style.
func s3Accesses(r *http.Request) ([]access, error) {
	query := r.URL.Query()
	query.Del("x-id") // The SDK names the operation there.
	name := strings.Trim(r.URL.Path, "/")
	isObject := strings.Contains(name, "/")
	version := only(query.Has("versionId"), "Version")
	query.Del("versionId")
	isPlain := isObject && len(query) == 0 && r.Header.Get("X-Amz-Copy-Source") == ""
	switch {
	case r.Method == http.MethodGet && query.Has("versions"):
		return []access{{action: "s3:ListBucketVersions", resource: name + "/" + query.Get("prefix")}}, nil
	case r.Method == http.MethodGet && query.Has("list-type"):
		return []access{{action: "s3:ListBucket", resource: name + "/" + query.Get("prefix")}}, nil
	case r.Method == http.MethodGet && isPlain:
		return []access{{action: "s3:GetObject" + version, resource: name}}, nil
	case r.Method == http.MethodPut && isPlain && r.Header.Get("If-Match") != "":
		return []access{{action: "s3:PutObject", resource: name}, {action: "s3:GetObject", resource: name}}, nil
	case r.Method == http.MethodPut && isPlain:
		return []access{{action: "s3:PutObject", resource: name}}, nil
	case r.Method == http.MethodDelete && isPlain:
		return []access{{action: "s3:DeleteObject" + version, resource: name}}, nil
	case r.Method == http.MethodPost && query.Has("delete"):
		return deletionsOf(r, name)
	}
	return nil, fmt.Errorf("the test does not know which right %s %s needs: add it to s3Accesses", r.Method, r.URL)
}

func deletionsOf(r *http.Request, bucket string) (accesses []access, _ error) {
	var request struct {
		Object []struct {
			Key     string
			Version string `xml:"VersionId"`
		}
	}
	err := xml.Unmarshal(peek(r), &request)
	for _, object := range request.Object {
		action := "s3:DeleteObject" + only(object.Version != "", "Version")
		accesses = append(accesses, access{action: action, resource: bucket + "/" + object.Key})
	}
	return accesses, err
}
