local random = require("tests.support.random")
local xml = require("moonherd.core.xml")

describe("xml.elements", function()
  it("lists elements by their local names, with the text of leaves", function()
    assert.same({
      { name = "a", text = "", attributes = {} },
      { name = "b", text = "<ü> &", attributes = { c = '"' } },
    }, xml.elements('<n:a xmlns:n="urn:n"> <b n:c="&quot;">&lt;ü<![CDATA[> &]]></b> </n:a>'))
  end)

  it("refuses what is cut short, and a document type", function()
    assert.is_nil((xml.elements("<a><b>text")))
    assert.is_nil((xml.elements('<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>')))
  end)

  it("reads great depth, many attributes and long text", function()
    assert.equal(100000, #xml.elements(("<a>"):rep(100000) .. ("</a>"):rep(100000)))
    local attributes = {}
    for i = 1, 5000 do
      attributes[i] = (' n%d="%d"'):format(i, i)
    end
    assert.equal("5000", xml.elements("<a" .. table.concat(attributes) .. "/>")[1].attributes.n5000)
    assert.equal(1 << 20, #xml.elements("<a>" .. ("&lt;x"):rep(1 << 19) .. "</a>")[1].text)
  end)

  random.fuzz(it, "reads a damaged document or says why not", 500, function(r)
    local elements, why =
      xml.elements(r:damage('<n:a xmlns:n="u"><b c="&#65;">t<![CDATA[x]]></b></n:a>'))
    assert.is_string(elements and elements[1].name or why)
  end)
end)
