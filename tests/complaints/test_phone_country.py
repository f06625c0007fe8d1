def test_only_security_changes_the_country_where_masking_depends_on_it(world, pii_extra):
    integrator, page = world.pages(world.person("integration")), "/s/acme/complaints/country/"
    assert integrator.post(page, {"phone_region": "BR"}).status_code == 302
    world.configure("recording", space=world.production, pii_model=True)
    assert integrator.post(page, {"phone_region": "US"}).status_code == 403
    assert world.production.phone_region == "BR"
