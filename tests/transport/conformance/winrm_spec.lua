local conform = require("tests.transport.conformance.suite")

describe("winrm, with NTLM over plain HTTP #plain", function()
  local host = conform(_ENV, "winrm", { shell = "powershell" })

  it("has broken no rule of the protocol, and has outlasted long polls", function()
    host.target:run_command("/bin/sleep 0.4")
    assert.is_nil(host.counterpart:stdout():match("REJECTED.-\n"))
    assert.matches("TimedOut", host.counterpart:stdout())
  end)
end)
