# What a bare "sam build && sam deploy" makes: a table and its archive, for under a dollar a month (docs/cost.md).
# --parameter-overrides replaces all of parameter_overrides. SAM uses none of this with another --config-env, or once
# --save-params has written samconfig.toml.
version: 0.1
default:
  global:
    parameters:
      stack_name: ttl-archive
  deploy:
    parameters:
      resolve_s3: true
      capabilities: CAPABILITY_IAM
      parameter_overrides: Monitoring=essential
