local Project = require("tests.cli.project")
local json = require("moonherd.core.json")
local needs = require("tests.support.needs")
local process = require("tests.support.process")

local HOSTILE =
  "</script><script>top.hacked=1</script><!--<img src=x onerror=top.hacked=1>{nonce}%1"

-- Only three hosts run processes: the others have an action that just answers.
local PLAN = [[
local hostile = io.open("hostile"):read("a")
herd.out.message(hostile)
local answer = { name = "answer", verb = "answer", description = "answer", coordinate = function(target)
  return { value = { _output = "I am " .. target.name .. "." } }
end }
for _ = 1, 5 do
  require("moonherd.api.support").run(answer, "h[1:997]", {})
end
herd.apply("web1", { require("moonherd.stdlib").file(os.getenv("PWD") .. "/conf", { content = hostile .. "\n" }) })
herd.run_command("seq 100000", "web3")
herd.run_command("cat hostile; printf '\\033[2J\\377\\342\\200\\256'; exit 1", "web2", { description = hostile })]]

---Uses the report as a person would, and leaves what it saw as the text of its own page.
local VISITOR = [[
<iframe src="run.html" width="1200" height="800"></iframe><script>
onload = async () => {
  const page = frames[0].document, seen = {}, all = (query) => [...page.querySelectorAll(query)];
  const until = async (found) => { while (!found()) await new Promise((go) => setTimeout(go, 10)); };
  const names = () => all("#hosts summary > :first-child").map((it) => it.textContent);
  const search = (text) => {
    page.getElementById("search").value = text;
    page.getElementById("search").dispatchEvent(new Event("input"));
    return names();
  };
  const open = async (name) => {
    search(name);
    const host = all("#hosts details")[0];
    host.open = true;
    await until(() => host.querySelector("pre"));
    return [...host.querySelectorAll("pre")].map((it) => it.textContent);
  };
  seen.hosts = names();
  seen.elements = all("*").length;
  all("#failures")[0].click();
  seen.failures = names();
  all("#failures")[0].click();
  seen.found = search("i am H512.");
  seen.web2 = await open("web2");
  seen.web3 = await open("web3");
  await open("web1");
  seen.diff = all("#hosts pre span.ok, #hosts pre span.failed").map((it) => it.textContent);
  seen.steps = all("#steps .row > :first-child").map((it) => it.textContent);
  seen.message = all("#messages pre")[0].textContent;
  seen.foreign = [all("script").length, all("img, link, [src], [href]").length, "hacked" in top];
  document.body.textContent = encodeURIComponent(JSON.stringify(seen));
};
</script>]]

describe("--report, in a browser #plain", function()
  local seen

  setup(function()
    local browser = needs.program("chromium-headless-shell")
    local project = Project.new({
      ["p.lua"] = Project.plan(PLAN),
      ["visit.html"] = VISITOR,
      hostile = HOSTILE,
      conf = "old\n",
    })
    project:sh("moonherd plan run p.lua --report run.html")
    -- stylua: ignore
    local dom = process.check({
      browser, "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files",
      "--virtual-time-budget=60000", "--dump-dom", "file://" .. project.directory .. "/visit.html",
    })
    seen = assert(
      json.decode((assert(dom:match("<body>(%%.-)%s*</body>"), dom):gsub("%%(%x%x)", function(hex)
        return string.char(tonumber(hex, 16))
      end)))
    )
  end)

  it("lists 1,000 hosts, the failed first, and draws no more than it must", function()
    assert.same({ 1000, "web2", "h1" }, { #seen.hosts, seen.hosts[1], seen.hosts[2] })
    assert.is_true(seen.elements < 8000)
  end)

  it("filters by failure and by output", function()
    assert.same({ { "web2" }, { "h512" } }, { seen.failures, seen.found })
  end)

  it("shows hostile text as text", function()
    assert.same({ 2, 0, false }, seen.foreign)
    assert.equal(HOSTILE .. [[\x1B[2J\xFF\xE2\x80\xAE]], seen.web2[2])
    assert.equal(HOSTILE, seen.steps[#seen.steps])
    assert.equal(HOSTILE, seen.message:sub(-#HOSTILE))
  end)

  it("shows diffs, and both ends of long output", function()
    assert.same({ "      -old\n", "      +" .. HOSTILE .. "\n" }, seen.diff)
    assert.matches("^1\n2\n.*%[%d+ bytes left out%].*\n100000\n$", seen.web3[1])
  end)
end)
