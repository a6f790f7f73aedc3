local docs = require("tests.support.docs")
local files = require("tests.support.files")

describe("the runner of a page's examples #plain", function()
  local function run(text)
    return docs.run(files.write(files.directory() .. "/page.md", text))
  end

  it("writes files, and runs what comes after them", function()
    local page = "```text file=a\none two\n```\n```console\n$ cat a\none ...\n```\n"
    assert.equal(2, run(page .. "```lua\nassert(herd.version and io.open('a'))\n```\n"))
  end)

  it("fails on wrong output, a failure, an unexpected success or bad syntax", function()
    for page, message in pairs({
      ["```console\n$ echo a\nb\n```\n"] = 'page.md:1 should print "b"',
      ["```sh\nfalse\ntrue\n```\n"] = "ended with 1",
      ["```lua fails\nlocal _\n```\n"] = "ended with 0",
      ["```lua fragment\nlocal\n```\n"] = "expected near",
    }) do
      assert.error_matches(function()
        run(page)
      end, message)
    end
  end)
end)
