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
end)
