local json = require("moonherd.core.json")
local outcomes = require("moonherd.executor.actions.task.outcome")
local results = require("moonherd.core.result")

local function result_of(stdout, code, stderr, secret)
  local output = results.output():append("stdout", stdout):append("stderr", stderr or "")
  local outcome = outcomes.of_process({ output = output, exit_code = code or 0 }, secret)
  return results.new({ safe_name = "h1" }, outcome, "task")
end

describe("a task's output", function()
  it("is the value if it is a JSON object, and else text", function()
    assert.same({ a = { 1 } }, result_of('\u{FEFF} {\r\n"a": [1]\r\n}\r\n').value)
    for _, text in ipairs({ "", "plain\n", "[1]", "3", '{"a":1}\n{"b":2}\n', 'got {"a":1}', "{a}" }) do
      assert.same({ _output = text }, result_of(text).value)
    end
  end)

  it("keeps its object and its error among stray lines", function()
    local text = 'warning: old\n{"a":1}\nbye\n'
    assert.same({ a = 1, _output = text }, result_of(text).value)
    assert.equal("no", result_of('warning\n{"_error":{"msg":"no"}}').error.msg)
  end)

  it("explains a failing exit code as Bolt does, and keeps stderr", function()
    local failed = "The task failed with exit code 3"
    assert.equal(failed .. " and no output", result_of("", 3).error.msg)
    assert.equal(
      failed .. " and no stdout, but stderr contained:\nbad",
      result_of("", 3, "bad").error.msg
    )
    assert.same({
      a = 1,
      _error = {
        kind = "puppetlabs.tasks/task-error",
        issue_code = "TASK_ERROR",
        msg = failed,
        details = { exit_code = 3, stderr = "bad" },
      },
    }, result_of('{"a":1,"_error":null}', 3, "bad").value)
  end)

  it("fails with the task's own error, whatever the exit code", function()
    for _, code in ipairs({ 0, 1 }) do
      local result = result_of('{"_error":{"msg":"no","more":1}}', code)
      assert.same({ kind = "bolt/error", msg = "no", details = {}, more = 1 }, result.error)
    end
  end)

  it("fails with an error that is malformed", function()
    for _, given in ipairs({ '"text"', "null", "[]", '{"kind":"k"}' }) do
      local err = result_of('{"_error":' .. given .. "}").error
      assert.equal("bolt/invalid-task-error", err.kind)
      assert.equal(given, json.encode(err.details.original_error))
    end
  end)

  it("fails if it is not UTF-8", function()
    assert.equal("The task result contained invalid UTF-8 on stdout", result_of("\xFF").error.msg)
  end)

  it("shows _sensitive nowhere, even among stray lines or in broken JSON", function()
    assert.same({ key = "hush" }, result_of('{"_sensitive":{"key":"hush"}}').sensitive:unwrap())
    for _, text in ipairs({
      '{"_sensitive":"hush"}',
      'hi\n{"_sensitive":"hush"}',
      '{"_sensitive":"hush",}',
    }) do
      local result = result_of(text, 1)
      assert.not_matches("hush", json.encode(result) .. result.stdout .. result.merged_output)
    end
  end)

  it("is all hidden with the option sensitive", function()
    assert.equal("hush", result_of('{"a":"hush"}', 0, "", true).value.a:unwrap())
    for _, text in ipairs({ "", "hush", '{"_error":{"msg":"hush"}}' }) do
      assert.not_matches("hush", json.encode(result_of(text, 1, "hush", true)))
    end
  end)
end)
