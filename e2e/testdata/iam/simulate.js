// Reads the JSON of a simulation from harness_iam_test.go, and prints the simulator's verdict on each of its questions.

const fs = require("node:fs");
const policies = require("@cloud-copilot/iam-policy");
const simulator = require("@cloud-copilot/iam-simulate");

async function judge(question, identity, resource) {
  const [service, operation] = question.Action.split(":");
  const takesNoResource = await simulator.isWildcardOnlyAction(service, operation);
  const response = await simulator.runSimulation({
    request: {
      principal: question.Principal,
      action: question.Action,
      resource: { resource: takesNoResource ? "*" : question.Resource, accountId: question.Owner },
      contextVariables: question.Context,
    },
    identityPolicies: (question.Policies ?? []).map(identity),
    permissionBoundaryPolicies: question.Boundary?.map(identity),
    resourcePolicy: question.ResourcePolicies?.map(resource)[0],
    serviceControlPolicies: [],
    resourceControlPolicies: [],
  }, {});
  if (response.resultType === "error") {
    return { Result: JSON.stringify(response.errors) };
  }
  const grantedOn = (response.results ?? [response.result])
    .flatMap((result) => result.analysis.identityAnalysis?.allowStatements ?? [])
    .flatMap((statement) => statement.explain.resources)
    .filter((pattern) => pattern.matches)
    .map((pattern) => pattern.resource);
  return { Result: response.overallResult, GrantedOn: grantedOn };
}

// Validating a policy takes longer than judging a request, so it is done once.
function validated(documents, validate) {
  const known = [];
  return (index) => (known[index] ??= policies.createValidatedPolicy(documents[index], validate));
}

async function main() {
  const { Documents, Questions } = JSON.parse(fs.readFileSync(0, "utf8"));
  const identity = validated(Documents, policies.validateIdentityPolicy);
  const named = (index) => ({ name: String(index), policy: identity(index) });
  const resource = validated(Documents, policies.validateResourcePolicy);
  for (const question of Questions) {
    console.log(JSON.stringify(await judge(question, named, resource)));
  }
}

main();
