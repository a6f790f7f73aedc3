local json = require("moonherd.core.json")
local needs = require("tests.support.needs")
local process = require("tests.support.process")
local sample = require("tests.output.sample")

local TRACE, CALLER = ("4b"):rep(16), ("f0"):rep(8)

-- The parser refuses unknown fields and wrong types. It would accept what OTLP does not, such as
-- names for enums or in snake case, so what it writes back must be what it was given.
local CHECK = [[
import json, sys
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
given = json.load(sys.stdin)
request = json_format.ParseDict(given, ExportTraceServiceRequest())
for span in given["resourceSpans"][0]["scopeSpans"][0]["spans"]:
    if not span["parentSpanId"]: del span["parentSpanId"]
assert json_format.MessageToDict(request, use_integers_for_enums=True) == given
]]

local function spans_of(text)
  return assert(json.decode(text)).resourceSpans[1].scopeSpans[1].spans
end

describe("--otlp #plain", function()
  local project, text

  setup(function()
    project =
      sample(("TRACEPARENT=00-%s-%s-01 TRACESTATE=a=b %%s --otlp trace"):format(TRACE, CALLER))
    text = project:read("trace")
  end)

  it("fits the official schema", function()
    local python = needs.provided("opentelemetry-proto")
    assert.equal("", process.check({ python, "-c", CHECK }, { stdin = text }))
    assert.equal(
      1,
      process.run({ python, "-c", CHECK }, { stdin = text:gsub('"kind"', '"sort"') }).status
    )
  end)

  it("nests spans within the caller's, in time too, and marks failures", function()
    local by_id, failed = {}, {}
    for _, span in ipairs(spans_of(text)) do
      assert.is_nil(by_id[span.spanId])
      assert.matches("^" .. ("[0-9a-f]"):rep(16) .. "$", span.spanId)
      assert.same({ TRACE, "a=b" }, { span.traceId, span.traceState })
      by_id[span.spanId] = span
    end
    local function path(span)
      local parent = by_id[span.parentSpanId]
      if not parent then
        return span.parentSpanId
      end
      assert.is_true(parent.startTimeUnixNano <= span.startTimeUnixNano)
      assert.is_true(parent.endTimeUnixNano >= span.endTimeUnixNano)
      return path(parent) .. "/" .. span.attributes[1].value.stringValue
    end
    for _, span in pairs(by_id) do
      failed[path(span)] = span.status.code == 2 and span.name or failed[path(span)]
    end
    assert.equal("web3", failed[CALLER .. "/plan/play/play_step/step/target"])
    assert.equal("check", failed[CALLER .. "/plan/play/play_step"])
    assert.is_nil(failed[CALLER .. "/plan/step/target"])
  end)

  it("has a stack's work on each host, as do the history and the statistics", function()
    local stats = project:sh("moonherd stack up site.lua --yes --otlp trace --stats").stderr
    local outcomes = {}
    for _, span in ipairs(spans_of(project:read("trace"))) do
      if span.attributes[1].value.stringValue == "stack_batch" then
        outcomes[span.attributes[2].value.stringValue] = span.status.code or "ok"
      end
    end
    assert.same({ web1 = "ok", web2 = 2 }, outcomes)
    assert.matches("\nstack_batch +local +2 +1 ", stats)
    local counts = project:json({ "runs", "show" }).counts
    assert.same({ success = 0, failure = 1, unfinished = 1 }, counts)
  end)

  it("starts a new trace if TRACEPARENT is wrong, and holds any number of spans", function()
    local line = "TRACEPARENT=00-%s-%s-01 moonherd command run : -t 'h[1:300]' --noop --otlp trace"
    assert.matches("TRACEPARENT is not", project:sh(line:format(("0"):rep(32), CALLER)).stderr)
    local spans = spans_of(project:read("trace"))
    assert.same({ 302, "", 32 }, { #spans, spans[302].parentSpanId, #spans[1].traceId })
  end)
end)
